"""Runs the YoWASP tools: Yosys, nextpnr and the bitstream packers."""

import re
import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

from filelock import FileLock

from spikegate.support.errors import UserError
from spikegate.support.files import get_cache_directory

# Yosys commands that fail if the design contains a multiplier or a divider.
ASSERT_NO_MULTIPLIER_SCRIPT = """\
design -push-copy
proc; opt
select -assert-none t:$mul t:$div t:$mod t:$divfloor t:$modfloor t:$pow
design -pop
"""


def run_tool(directory: Path, tool: str, *arguments: str) -> str:
    """Run `tool` in `directory`, and return its log, which is also written to `<tool>.log`.

    Paths in `arguments` must be relative, because a tool cannot access every absolute path.
    """
    log_path = directory / f"{tool}.log"
    with log_path.open("w") as output:
        process = subprocess.run(
            [find_tool(tool), *arguments], cwd=directory, stdout=output, stderr=output
        )
    log = log_path.read_text(errors="replace")
    if process.returncode:
        errors = re.findall(r"ERROR: (.*)", log)
        raise UserError(f"{tool} failed: {errors[0] if errors else 'no message'}; see {log_path}")
    return log


@cache
def find_tool(tool: str) -> str:
    """Return the path of `tool`, after running it once under a lock.

    The first run compiles the tool's WebAssembly, and two concurrent compilations crash.
    """
    path = shutil.which(f"yowasp-{tool}", path=sysconfig.get_path("scripts")) or f"yowasp-{tool}"
    with FileLock(get_cache_directory("locks") / tool):
        subprocess.run([path, "--help"], capture_output=True)
    return path
