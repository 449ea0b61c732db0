"""Opens a serial port with read and write timeouts, and converts its errors to UserError."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import serial

from boards.protocol import BAUD
from spikegate.support.errors import UserError

READ_TIMEOUT_SECONDS = 0.1
WRITE_TIMEOUT_SECONDS = 2.0
_WRITE_CHUNK_BYTES = 512  # the timeout applies per chunk, so a slow receiver does not exceed it


class Port(Protocol):
    """The subset of pyserial that the driver uses. `read` returns no bytes after a timeout."""

    @property
    def in_waiting(self) -> int: ...
    def read(self, size: int = 1, /) -> bytes: ...
    def write(self, data: bytes, /) -> int | None: ...


class _SerialPort:
    """A `Port` whose I/O errors are UserErrors that name `url`."""

    def __init__(self, url: str, connection: serial.Serial) -> None:
        self._url = url
        self._connection = connection

    @property
    def in_waiting(self) -> int:
        with self._wrap_io_errors():
            return int(self._connection.in_waiting)

    def read(self, size: int = 1, /) -> bytes:
        with self._wrap_io_errors():
            return bytes(self._connection.read(size))

    def write(self, data: bytes, /) -> None:
        with self._wrap_io_errors():
            for start in range(0, len(data), _WRITE_CHUNK_BYTES):
                self._connection.write(data[start : start + _WRITE_CHUNK_BYTES])

    @contextmanager
    def _wrap_io_errors(self) -> Iterator[None]:
        try:
            yield
        except serial.SerialTimeoutException as error:
            raise UserError(
                f"{self._url}: write timed out after {WRITE_TIMEOUT_SECONDS:g} s; "
                "the board has stopped reading"
            ) from error
        except OSError as error:
            raise UserError(f"{self._url}: connection lost: {error.strerror or error}") from error


@contextmanager
def open_port(url: str | os.PathLike[str]) -> Iterator[Port]:
    """Open the device path or pyserial URL `url` exclusively."""
    if not isinstance(url, str | os.PathLike) or not str(url).strip():
        raise UserError(f"port must be a serial device or a pyserial URL; got {url!r}")
    name = os.fspath(url)
    try:
        connection = _connect(name)
    except Exception as error:  # pyserial's URL handlers raise many unrelated types
        raise UserError(f"could not open port {name!r}: {_describe_open_error(error)}") from error
    try:
        yield _SerialPort(name, connection)
    finally:
        # close() blocks until pending output is sent. Discarding it fails on a disconnected
        # device, with an error type that depends on the platform.
        with suppress(Exception):
            connection.reset_output_buffer()
        connection.close()


def _connect(url: str) -> serial.Serial:
    scheme, separator, _ = url.lower().partition("://")
    if not separator and Path(url).exists() and not Path(url).is_char_device():
        kind = "a directory" if Path(url).is_dir() else "a file"
        raise ValueError(f"it is {kind}, not a serial device")
    if separator and scheme in ("socket", "rfc2217") and urlsplit(url).port is None:
        raise ValueError(f"expected {scheme}://HOST:PORT")
    # The RFC 2217 client rejects a write timeout; its socket has a timeout of its own.
    write_timeout = None if scheme == "rfc2217" else WRITE_TIMEOUT_SECONDS
    return serial.serial_for_url(
        url, BAUD, timeout=READ_TIMEOUT_SECONDS, write_timeout=write_timeout, exclusive=True
    )


def _describe_open_error(error: Exception) -> str:
    """Return the cause of `error` in one line, without the port name that pyserial repeats."""
    cause = error.__context__ if isinstance(error.__context__, OSError) else error
    if isinstance(cause, OSError) and cause.errno in (errno.EAGAIN, errno.EBUSY):
        return "another program is using it"
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    return " ".join(str(cause).split())
