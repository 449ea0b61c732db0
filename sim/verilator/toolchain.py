"""Finds Verilator, and installs one from conda-forge where there is none."""

import asyncio
import logging
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from spikegate.support.errors import UserError

MIN_VERSION = (5, 36)  # cocotb 2.1 does not compile against anything older
PACKAGES = ("verilator ==5.052", "ccache", "lz4-c", "zlib")  # the last two are for waveforms
# Not in the Python environment, which may be read-only or have a space in its path.
PREFIX = platformdirs.user_cache_path("spikegate") / "verilator"
_MARKER_PATH = PREFIX / "complete"
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verilator:
    version: str
    path: str  # the PATH on which it, its compiler and make are found


@cache
def find_verilator() -> Verilator | None:
    """Return the Verilator that `require_verilator` installed, or a recent one on PATH."""
    inherited_path = os.environ.get("PATH", os.defpath)
    # The prefix contains another Python, which must not shadow ours.
    prefix_path = os.pathsep.join(
        [str(Path(sys.executable).parent), str(PREFIX / "bin"), inherited_path]
    )
    for path in [prefix_path, inherited_path] if _is_installed() else [inherited_path]:
        if program := shutil.which("verilator", path=path):
            banner = subprocess.run(
                [program, "--version"],
                capture_output=True,
                text=True,
                env=os.environ | {"PATH": path},
            ).stdout
            version = re.search(r"(\d+)\.(\d+)", banner)
            if version and tuple(map(int, version.groups())) >= MIN_VERSION:
                return Verilator(version[0], path)
    return None


def require_verilator() -> Verilator:
    """Return a simulator, after installing conda-forge's if there is none."""
    if verilator := find_verilator():
        return verilator
    try:
        with FileLock(PREFIX.with_suffix(".lock")):
            find_verilator.cache_clear()
            if not find_verilator():  # another process may have installed it meanwhile
                _logger.warning("Installing Verilator from conda-forge into %s", PREFIX)
                _run_coroutine(_install_packages())
                _MARKER_PATH.write_text(" ".join(_get_compiler_packages()))
                find_verilator.cache_clear()
    except Exception as error:  # rattler's errors have no common base class
        cause = " ".join(str(error).split()) or type(error).__name__
        raise _make_install_error(cause) from error
    if verilator := find_verilator():
        return verilator
    raise _make_install_error(f"the program in {PREFIX} does not run")


def _make_install_error(cause: str) -> UserError:
    return UserError(
        f"Verilator could not be installed from conda-forge: {cause}. "
        f"Put Verilator {MIN_VERSION[0]}.{MIN_VERSION[1]:03} or later on PATH"
    )


def _get_compiler_packages() -> tuple[str, ...]:
    """Return extra packages: Verilator depends on a compiler only on x86-64 Linux and macOS."""
    if platform.system() == "Linux" and platform.machine() in ("aarch64", "ppc64le"):
        return (f"gxx_impl_linux-{platform.machine()}",)
    return ()


def _is_installed() -> bool:
    """The marker file lists the compiler packages, so that a prefix without them is completed."""
    return _MARKER_PATH.exists() and _MARKER_PATH.read_text() == " ".join(_get_compiler_packages())


def _run_coroutine(coroutine: Coroutine[None, None, None]) -> None:
    """Run `coroutine` to completion, also in a thread with an event loop, such as a notebook's."""
    if _has_event_loop():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, coroutine).result()
    else:
        asyncio.run(coroutine)


def _has_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _install_packages() -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        (*PACKAGES, *_get_compiler_packages()),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, PREFIX, show_progress=sys.stderr.isatty())
