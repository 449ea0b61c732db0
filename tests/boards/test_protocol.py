"""The expected bytes are literals, because the host and the gateware share the field tables."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boards.protocol import END, STATUS_LAYOUT, Frame, Identity, InputSource
from quant.packing.weight_image import Folding, TableLayout
from spikegate.support.errors import UserError


def test_frame_wire_format():
    # "123456789" has the catalogue's check value for CRC-16/GENIBUS, 0xD64E.
    assert Frame(0x31, 0x32, b"3456789").encode() == b"123456789\xd6\x4e\xc0"


@given(
    st.integers(0, 255), st.lists(st.sampled_from(b"\0\xc0\xdb\xdc\xdd"), max_size=20), st.data()
)
def test_frame_round_trip_and_corruption_detection(number, body, data):
    frame = Frame(2, number, bytes(body))
    encoded = bytearray(frame.encode())
    assert encoded.pop() == END and END not in encoded
    assert Frame.decode(bytes(encoded)) == frame
    assert Frame.decode(bytes(encoded) + b"\0") is None
    encoded[data.draw(st.integers(0, len(encoded) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    assert Frame.decode(bytes(encoded)) is None


@pytest.mark.parametrize(
    ("folding", "suffix"), [(None, ""), (Folding(6, 7, (TableLayout(8, 3),)), "06070803")]
)
def test_identity_wire_format(folding, suffix):
    identity = Identity("0123456789abcdef", 8191, 5, InputSource.SPI, folding)
    body = bytes.fromhex("01 0123456789abcdef ff1f 05 02" + suffix)
    assert identity.encode() == body
    assert Identity.decode(body) == identity


def test_other_protocol_version_is_rejected():
    with pytest.raises(UserError, match="protocol version 2, not 1"):
        Identity.decode(b"\x02")


def test_status_wire_format():
    assert STATUS_LAYOUT.encode({"credit": 0x1234, "connected": True}) == b"\x34\x12\x01"
