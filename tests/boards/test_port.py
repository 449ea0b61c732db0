import os
import socket
from contextlib import contextmanager, suppress

import pytest

import spikegate
from boards import port
from boards.port import open_port
from spikegate.support.errors import UserError
from tests.networks import make_random_case


@contextmanager
def open_pseudo_terminal():
    """Yield the file descriptor of the board's end, and the path of the host's end."""
    board_fd, host_fd = os.openpty()
    try:
        yield board_fd, os.ttyname(host_fd)
    finally:
        os.close(host_fd)
        with suppress(OSError):
            os.close(board_fd)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "port must be"),
        (None, "port must be"),
        (3, "port must be"),
        ("missing", "No such file"),
        ("nul\0", "null"),
        ("two\nlines", "No such file"),
        ("x" * 300, "too long"),
        (".", "is a directory"),
        ("notes.txt", "is a file"),
        ("unknown://x", "protocol 'unknown' not known"),
        ("socket://", "HOST:PORT"),
        ("socket://127.0.0.1", "HOST:PORT"),
        ("socket://127.0.0.1:abc", "integer"),
        ("socket://127.0.0.1:99999", "out of range"),
        ("loop://?unknown=1", "could not open"),
        ("loop://", "not in spikegate's protocol"),
    ],
)
def test_invalid_port_is_a_one_line_error(url, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("unchanged")
    with (
        pytest.raises(UserError, match=cause) as error,
        spikegate.open_board(url, make_random_case(3)[0]),
    ):
        pass
    assert len(str(error.value).splitlines()) == 1
    assert (tmp_path / "notes.txt").read_text() == "unchanged"


@pytest.mark.parametrize("scheme", ["socket", "rfc2217"])
def test_refused_connection(scheme):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))  # reserved, but not listening
        url = f"{scheme}://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(UserError, match="Connection refused"), open_port(url):
            pass


def test_port_is_exclusive():
    with open_pseudo_terminal() as (_, path), open_port(path):
        with pytest.raises(UserError, match="another program"), open_port(path):
            pass


def test_blocked_write_times_out(monkeypatch):
    monkeypatch.setattr(port, "WRITE_TIMEOUT_SECONDS", 0.05)
    with open_pseudo_terminal() as (_, path), open_port(path) as connection:
        with pytest.raises(UserError, match="write timed out"):
            connection.write(bytes(1 << 20))


def test_disconnection_is_a_user_error():
    with open_pseudo_terminal() as (board_fd, path), open_port(path) as connection:
        os.close(board_fd)
        for operation in (
            connection.read,
            lambda: connection.in_waiting,
            lambda: connection.write(b"x"),
        ):
            with pytest.raises(UserError, match="connection lost"):
                operation()
