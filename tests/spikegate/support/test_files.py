import os
import zipfile

import pytest

from spikegate.support import files
from spikegate.support.errors import UserError

TABLE_FILE = files.FileKind("a table", lambda path: path.read_text().startswith("table"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "output.txt"


@pytest.mark.parametrize("contents", [None, "", "table 1"], ids=["absent", "empty", "same kind"])
def test_replaceable_output_is_accepted(contents, path):
    if contents is not None:
        path.write_text(contents)
    files.check_output(path, TABLE_FILE)


def test_output_of_another_kind_is_refused(path):
    path.write_text("notes")
    with pytest.raises(UserError, match="exists and is not a table"):
        files.check_output(path, TABLE_FILE)


def test_output_that_aliases_an_input_is_refused(path, tmp_path):
    path.write_text("table 1")
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(UserError, match="is an input"):
        files.check_output(path, TABLE_FILE, [tmp_path / "absent", tmp_path / "link"])


@pytest.mark.parametrize(("create", "message"), [(os.mkdir, "directory"), (os.mkfifo, "pipe")])
def test_output_must_be_a_regular_file(create, message, path):
    create(path)
    with pytest.raises(UserError, match=f"is a {message}"):
        files.check_output(path, TABLE_FILE)
    with pytest.raises(UserError, match=f"is a {message}"), files.write_atomically(path):
        pass


def test_atomic_write_creates_parents_and_renames_on_exit(tmp_path):
    path = tmp_path / "new" / "output.txt"
    with files.write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert temporary_path.suffix == path.suffix
        assert not path.exists()
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]


def test_interrupted_write_modifies_no_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_atomic_write_replaces_the_target_of_a_symlink(path, tmp_path):
    path.write_text("old")
    link_path = tmp_path / "link.txt"
    link_path.symlink_to(path)
    with files.write_atomically(link_path) as temporary_path:
        temporary_path.write_text("new")
    assert link_path.is_symlink()
    assert path.read_text() == "new"


def test_list_zip_members(path):
    path.write_text("not an archive")
    assert files.list_zip_members(path) == []
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", "")
    assert files.list_zip_members(path) == ["x.npy"]


def test_cache_directory_is_created_under_the_environment_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEGATE_CACHE", str(tmp_path / "cache"))
    assert files.get_cache_directory("samples") == tmp_path / "cache" / "samples"
    assert (tmp_path / "cache" / "samples").is_dir()


@pytest.mark.parametrize(("max_bytes", "expected"), [(30, "abc"), (29, "ac"), (0, "a")])
def test_least_recently_used_entries_are_evicted(max_bytes, expected, tmp_path):
    for modification_time, name in enumerate("abc"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "data").write_bytes(bytes(10))
        os.utime(tmp_path / name, (modification_time, modification_time))
    files.trim_cache(tmp_path / "a", max_bytes)
    assert {entry.name for entry in tmp_path.iterdir()} == set(expected)
