import pytest

from boards.frame_layout import Field, FrameLayout

LAYOUT = FrameLayout(
    (Field("scalar", 3), Field("empty", length=0), Field("array", 2, length=2, signed=True))
)
VALUES = {"scalar": 0x010203, "empty": (), "array": (-2, 5)}


def test_round_trip():
    body = bytes.fromhex("030201 feff 0500")
    assert LAYOUT.encode(VALUES) == body
    assert LAYOUT.decode(body) == VALUES


def test_wrong_array_length_is_rejected():
    with pytest.raises(ValueError, match="array has 1 elements, not 2"):
        LAYOUT.encode(VALUES | {"array": [1]})
