"""Sample files are converted to codes, or refused with the cause."""

import numpy as np
import pytest

from quant.ir import samples
from spikegate.support.errors import UserError

SHAPE = (2, 3, 2, 4)
CODES = np.random.default_rng(0).integers(0, 256, (1, *SHAPE), np.uint8)


@pytest.mark.parametrize(
    "x",
    [
        CODES,
        CODES[0],
        CODES.astype(np.int64),
        CODES / 255,
        (CODES / 255).astype(np.float32),
        (CODES / 255).astype(np.float16),
        np.asfortranarray(CODES),
    ],
)
def test_equivalent_dtypes_and_layouts_give_equal_codes(x, tmp_path):
    np.savez(tmp_path / "s.npz", x=x)
    np.testing.assert_array_equal(
        samples.load_samples(tmp_path / "s.npz", SHAPE, (0, 255)).codes, CODES
    )


def test_uppercase_keys_and_matlab_style_classes(tmp_path):
    np.savez(tmp_path / "s.npz", X=CODES, Y=[[2.0]])
    assert samples.is_samples_file(tmp_path / "s.npz")
    assert samples.load_samples(tmp_path / "s.npz", SHAPE, (0, 255)).classes.tolist() == [2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": CODES}, "no array x, only: data"),
        ({"x": CODES[..., :3]}, r"takes \(samples, 2, 3, 2, 4\)"),
        ({"x": CODES[:0]}, "no samples"),
        ({"x": CODES * 1.0}, r"floats must lie in \[0, 1\]"),
        ({"x": CODES.astype(int) - 300}, "integer codes lie in 0 to 255"),
        ({"x": CODES * np.nan}, "NaN"),
        ({"x": CODES * 1j}, "complex"),
        ({"x": CODES, "y": [1, 2]}, "y has 2 values for 1 samples"),
        ({"x": CODES, "y": ["walking"]}, "y must hold the classes as whole numbers"),
        ({"x": CODES, "y": [-1]}, "y runs from -1 to -1"),
        ({"x": CODES, "y": [3]}, "y runs from 3 to 3, and the classes are 0 to 2"),
        ({"x": CODES // 128}, "only integers from 0 to 1, but integers are codes up to 255"),
        ({"x": CODES.astype(object)}, "not an .npz file of samples"),
    ],
)
def test_invalid_samples_are_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "s.npz", **arrays)
    with pytest.raises(UserError, match=message):
        samples.load_samples(tmp_path / "s.npz", SHAPE, (0, 255), class_count=3)


@pytest.mark.parametrize("full_scale", [0.125, 8.0])
def test_floats_are_relative_to_the_full_scale(full_scale):
    levels = samples.convert_levels(CODES / 255 * full_scale, "x", SHAPE, (0, 255), full_scale)
    np.testing.assert_allclose(levels, CODES)
    with pytest.raises(UserError, match=rf"floats must lie in \[0, {full_scale:g}\]"):
        samples.convert_levels(CODES / 100 * full_scale, "x", SHAPE, (0, 255), full_scale)
