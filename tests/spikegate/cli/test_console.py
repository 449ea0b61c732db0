"""Log records reach stderr in a command, and nowhere by default."""

import logging

import pytest

from spikegate.cli.console import log_to_stderr, show_stages


@pytest.mark.parametrize("name", ["spikegate.api.fpga", "rtl.backends", "model.training", "sim"])
def test_info_records_are_printed_verbatim_only_within_the_block(name, capsys):
    logger = logging.getLogger(name)
    logger.info("before")
    with log_to_stderr(), show_stages():
        logger.info("[b]%s[/b] :smile:", "stage")
        logger.debug("detail")
        logging.getLogger("matplotlib").info("third party")
    logger.info("after")
    assert capsys.readouterr() == ("", "[b]stage[/b] :smile:\n")


def test_repeated_commands_do_not_duplicate_messages(command):
    for _ in range(2):
        assert command("export", "absent.pt").err == "Quantizing absent.pt\n"
