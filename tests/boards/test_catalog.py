import pytest

from boards.catalog import get_board
from spikegate.support.errors import UserError


def test_board_lookup():
    assert get_board("ULX3S").name == "ulx3s-85f"
    with pytest.raises(UserError, match="choose from ulx3s, ulx3s-12f"):
        get_board("arty")
