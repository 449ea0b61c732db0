"""`python -m sim.install`"""

from spikegate.cli.console import get_console


def install() -> None:
    """Install Verilator in the cache directory, unless a recent version is on PATH."""
    from sim.verilator import toolchain

    get_console().print(f"Verilator {toolchain.require_verilator().version} is ready")
