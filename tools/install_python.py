"""Installs a Python version from conda-forge: `install_python.py VERSION PREFIX`.

The Makefile runs it, with py-rattler, on a machine that lacks the version in `.python-version`.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install_python(version: str, prefix: Path) -> None:
    # cocotb embeds the interpreter in the simulator, which needs the shared library.
    specs = [f"python {version}.* *_cp{version.replace('.', '')}", "libpython"]
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    # The prefix is written into the installed files, so it must be absolute.
    asyncio.run(install_python(sys.argv[1], Path(sys.argv[2]).resolve()))
