"""`python -m sim.board`"""

import logging

from spikegate.cli.options import (
    DEFAULT_NETWORK,
    FrontEndOption,
    NetworkOption,
    PresetOption,
    open_network,
)

_logger = logging.getLogger(__name__)


def board(
    network_path: NetworkOption = DEFAULT_NETWORK,
    preset: PresetOption = "balanced",
    front_end: FrontEndOption = False,
) -> None:
    """Serve a simulated board on a pseudo-terminal, whose name is printed, until Ctrl-C."""
    import spikegate

    network = open_network(network_path)
    _logger.info("Starting the board; the first run of a network also compiles it")
    with spikegate.virtual_board(network, preset=preset, front_end=front_end) as virtual_board:
        print(virtual_board.port, flush=True)
        virtual_board.wait()
