import errno
import zipfile

import pytest

from spikegate.support.errors import GIGABYTE, UserError, check_byte_count, wrap_read_errors


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "input.bin"
    path.write_bytes(bytes(100))
    return path


@pytest.mark.parametrize(("name", "message"), [("absent", "no such file"), (".", "is a directory")])
def test_path_must_be_a_regular_file(name, message, tmp_path):
    with pytest.raises(UserError, match=message), wrap_read_errors(tmp_path / name, "a table"):
        pass


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (UserError("has no rows"), UserError, "input.bin: has no rows"),
        (KeyError("x"), UserError, "input.bin: truncated, damaged or not a table"),
        (OSError("invalid signature"), UserError, "input.bin: truncated"),
        (OSError(errno.EIO, "I/O error"), OSError, "I/O error"),
        (OSError(errno.ENOMEM, "no memory"), MemoryError, "input.bin"),
        (MemoryError("allocation failed"), MemoryError, "allocation failed"),
    ],
)
def test_only_content_errors_become_user_errors(error, expected_type, message, path):
    with pytest.raises(expected_type, match=message), wrap_read_errors(path, "a table"):
        raise error


def test_oversized_file_is_refused_before_reading(path):
    with pytest.raises(UserError, match=r"input\.bin: holds 1e-07 GB, and the limit is 1e-08 GB"):
        with wrap_read_errors(path, "a table", max_gigabytes=1e-8):
            pytest.fail("the block must not run")


def test_limit_applies_to_the_uncompressed_size(tmp_path):
    path = tmp_path / "input.npz"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(100_000))
    assert path.stat().st_size < 10_000
    with pytest.raises(UserError, match=r"holds 0\.0001 GB"):
        with wrap_read_errors(path, "an archive", max_gigabytes=1e-5):
            pytest.fail("the block must not run")


def test_byte_limit_is_inclusive():
    check_byte_count(GIGABYTE, 1)
    with pytest.raises(UserError):
        check_byte_count(GIGABYTE + 1, 1)
