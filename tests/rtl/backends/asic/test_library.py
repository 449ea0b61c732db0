import pytest

from rtl.backends.asic.library import read_library
from spikegate.support.errors import UserError
from tests.cells import write_liberty


def test_invalid_library_error_names_the_cause(tmp_path):
    cells_path, macros_path = write_liberty(tmp_path)
    text = cells_path.read_text()
    for name, contents in {"slow": text, "partial": text[:3000], "notes": "hello"}.items():
        (tmp_path / f"{name}.txt").write_text(contents)
    assert len(read_library([tmp_path]).macros) == 1
    for paths, message in [
        ([macros_path], "no flip-flop; give the standard cells' file too"),
        ([cells_path, tmp_path / "slow.txt"], "both have BUF; give one corner"),
        ([tmp_path / "partial.txt"], "partial.txt: truncated"),
        ([tmp_path / "notes.txt"], "notes.txt: not a Liberty file"),
    ]:
        with pytest.raises(UserError, match=message):
            read_library(paths)
