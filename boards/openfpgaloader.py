"""Runs openFPGALoader and extracts the cause of a failure from its output."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from spikegate.support.errors import UserError

_MAX_REPORTED_LINES = 4
_TERMINAL_DECORATION = re.compile(r"\x1b\[[0-9;]*m|\[[= ]*\]\s*[0-9.]+%")
_ERROR_LINE = re.compile(
    r"\b(fail|failed|failure|error|unable to|timeout|flash overflow|mismatch)\b", re.IGNORECASE
)
# The first pattern that the output contains selects the advice. The numbers are libftdi's.
_ADVICE = {
    "ftdi device: -3": "check the USB cable and --board",
    "ftdi device: -4": "install openFPGALoader's udev rules, then reconnect the board",
    "ftdi device: -5": "close other programs that use the board's USB device",
    "block protection is set": "clear it with `{command} --unprotect-flash`",
}


@dataclass(frozen=True)
class LoaderResult:
    """The outcome of one call. `output` holds stdout and stderr, without progress bars."""

    target_options: tuple[str, ...]
    exit_code: int
    output: str

    @property
    def failed(self) -> bool:
        """The exit code is 0 after a failed iCE40 write, verification or CDONE check."""
        return self.exit_code != 0 or bool(self._find_error_lines())

    @property
    def cable_missing(self) -> bool:
        return self.exit_code != 0 and "device not found" in self.output

    def describe_failure(self) -> str:
        """Return one line with the first error messages, and advice where the cause is known."""
        lines = self._find_error_lines()[:_MAX_REPORTED_LINES] or self._split_lines()[-1:]
        description = "; ".join(lines) or "no output"
        if self.exit_code < 0:
            description += f"; terminated by signal {-self.exit_code}"
        for pattern, advice in _ADVICE.items():
            if pattern in self.output:
                command = " ".join(["openFPGALoader", *self.target_options])
                return f"{description}; {advice.format(command=command)}"
        return description

    def _split_lines(self) -> list[str]:
        """Return the non-empty lines. A lone "Fail" is appended to the step that it refers to."""
        lines: list[str] = []
        for line in self.output.splitlines():
            text = " ".join(line.split())
            if lines and text.lower() == "fail":
                lines[-1] += f" {text}"
            elif text:
                lines.append(text)
        return lines

    def _find_error_lines(self) -> list[str]:
        return list(dict.fromkeys(filter(_ERROR_LINE.search, self._split_lines())))


def run_loader(
    target_options: tuple[str, ...], *options: str, path: Path | None = None
) -> LoaderResult:
    """Run openFPGALoader on the board that `target_options` select, with the file at `path`."""
    executable = shutil.which("openFPGALoader")
    if not executable:
        raise UserError("openFPGALoader is not on PATH; install it to program a board")
    command = [executable, *target_options, *options]
    if path:
        command.append(str(path.resolve()))
    try:
        process = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    except OSError as error:
        raise UserError(f"cannot run {executable}: {error.strerror}") from error
    output = _TERMINAL_DECORATION.sub("", process.stdout)
    if path:  # a directory name such as "error" must not count as an error message
        output = output.replace(command[-1], path.name)
    return LoaderResult(target_options, process.returncode, output)
