"""Compiles Verilog with Verilator, once for each text, and runs cocotb benches on it."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

import cocotb
from cocotb_tools import config
from cocotb_tools.runner import Verilator
from filelock import FileLock

from sim.verilator import toolchain
from sim.verilator.jobs import run_process
from spikegate.support.errors import UserError
from spikegate.support.files import get_cache_directory, trim_cache, write_atomically

_INCLUDE_DIRECTORY = toolchain.PREFIX / "include"
_LIBRARY_DIRECTORY = toolchain.PREFIX / "lib"
_FST_LIBRARY_OPTIONS = (
    "-CFLAGS",
    f"-I{_INCLUDE_DIRECTORY}",
    "-LDFLAGS",
    f"-L{_LIBRARY_DIRECTORY} -Wl,-rpath,{_LIBRARY_DIRECTORY}",
)
_TRACE_OPTIONS = {".vcd": ("--trace-vcd",), ".fst": ("--trace-fst", *_FST_LIBRARY_OPTIONS)}
_MIN_OPTIMIZED_CHARACTERS = 200_000  # for less Verilog, optimising costs more than it gains
_MAX_CACHE_BYTES = 1 << 30


class SimulationError(UserError):
    """The simulator did not build, or a bench failed or did not run."""


class _KillableRunner(Verilator):
    """cocotb's runner has no public way to stop the simulator, so its process is started here."""

    def _execute_cmds(
        self, cmds: Sequence[list[str]], cwd: Any, stdout: TextIO | None = None
    ) -> None:
        for command in cmds:
            run_process(command, cwd=cwd, env=self.env, stdout=stdout, stderr=subprocess.STDOUT)


@dataclass(frozen=True)
class Simulator:
    """The compiled executable `top` in `directory`. `waves` is its waveform suffix, if any."""

    directory: Path
    top: str
    waves: str | None

    def run(self, bench: str, directory: Path, environment: Mapping[str, str] = {}) -> None:
        """Run the cocotb module `bench` in `directory`, with `environment` added to ours.

        Raises SimulationError unless at least one test runs and none fails.
        """
        log_path = directory / "simulation.log"
        results_path = directory / "results.xml"
        with suppress(SystemExit, RuntimeError):  # cocotb's exit status is unreliable
            _KillableRunner().test(
                test_module=bench,
                hdl_toplevel=self.top,
                hdl_toplevel_lang="verilog",
                build_dir=self.directory,
                test_dir=directory,
                results_xml=str(results_path.resolve()),
                log_file=log_path,
                test_args=["--trace"] if self.waves else [],
                # Uninitialised registers and RAM get random values.
                plusargs=["+verilator+rand+reset+2", "+verilator+seed+1"],
                # By default, cocotb has pytest rewrite every module that a bench imports.
                extra_env={"COCOTB_REWRITE_ASSERTION_FILES": "", **environment},
            )
        cases = (
            ElementTree.parse(results_path).findall(".//testcase") if results_path.exists() else []
        )
        tag_sets = [{child.tag for child in case} for case in cases]
        run_count = sum("skipped" not in tags for tags in tag_sets)
        failure_count = sum(bool(tags & {"failure", "error"}) for tags in tag_sets)
        if failure_count or not run_count:
            problem = "no cocotb test ran"
            if run_count:
                problem = f"{failure_count} of {run_count} cocotb tests failed"
            raise SimulationError(f"{problem}:\n{log_path.read_text()[-4000:]}")


def compile_verilog(text: str, top: str, waves: str | None = None) -> Simulator:
    """Return a simulator for module `top` of the Verilog `text`, from the cache if possible.

    Only the signals of `top` are visible to cocotb, which lets Verilator optimise the rest.
    With `waves`, ".fst" or ".vcd", each run leaves `dump.fst` or `dump.vcd` in its directory.
    """
    verilator = toolchain.require_verilator()
    linker_flags = f"-Wl,-rpath,{shlex.quote(str(config.libs_dir))} -L../libs -lcocotbvpi_verilator"
    options = [
        *("--cc", "--exe", "--build", "--vpi", "-j", "0", "--prefix", "Vtop", "-o", top),
        *("--top-module", top, "--timescale", "1ns/1ps", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
        *("--public-depth", "1", *(_TRACE_OPTIONS[waves] if waves else ())),
        *(
            "-MAKEFLAGS",
            "OPT_FAST=-O0" if len(text) < _MIN_OPTIMIZED_CHARACTERS else "OPT_FAST=-O1",
        ),
        *("-LDFLAGS", linker_flags, "verilator.cpp", "design.v"),
    ]
    key = hashlib.sha256(repr((verilator.version, cocotb.__version__, options, text)).encode())
    cache_directory = get_cache_directory("simulators")
    directory = cache_directory / key.hexdigest()[:32]
    with FileLock(cache_directory / f"{directory.name}.lock"):
        if not (directory / top).exists():
            _build_executable(text, options, verilator.path, directory / top)
        trim_cache(directory, _MAX_CACHE_BYTES)
    return Simulator(directory, top, waves)


def _build_executable(text: str, options: list[str], search_path: str, executable: Path) -> None:
    """Build in a temporary directory with relative paths, since make cannot handle spaces."""
    environment = os.environ | {"PATH": search_path, "MAKEFLAGS": ""}
    if shutil.which("ccache", path=search_path):  # compiles Verilator's runtime only once
        environment |= {"OBJCACHE": "ccache", "CCACHE_DIR": str(get_cache_directory("objects"))}
    with tempfile.TemporaryDirectory(prefix="spikegate-") as name:
        build_directory = Path(name)
        (build_directory / "design.v").write_text(text)
        (build_directory / "libs").symlink_to(config.libs_dir)
        (build_directory / "verilator.cpp").symlink_to(
            config.share_dir / "lib/verilator/verilator.cpp"
        )
        process = run_process(
            ["verilator", *options],
            cwd=build_directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if process.returncode:
            raise SimulationError(f"Verilator failed:\n{process.stdout[-4000:]}")
        with write_atomically(executable) as temporary_path:
            shutil.move(build_directory / "obj_dir" / executable.name, temporary_path)
