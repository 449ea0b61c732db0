import numpy as np
import pytest

from sensing.selection import Selection
from spikegate.support.errors import UserError


@pytest.mark.parametrize(
    ("name", "value"),
    [("sensor", "1"), ("antenna", -1), ("antenna", "both"), ("variable", ""), ("variable", 1)],
)
def test_invalid_field_is_refused_by_name(name, value):
    with pytest.raises(UserError, match=f"{name} must be .*, not {value!r}"):
        Selection(**{name: value})


def test_numpy_index_becomes_an_int():
    assert type(Selection(antenna=np.int64(1)).antenna) is int
