"""Loads a bitstream into a board's SRAM or flash with openFPGALoader."""

import re
import tempfile
from pathlib import Path

from boards import bootloader
from boards.catalog import BOARDS, Board
from boards.openfpgaloader import LoaderResult, run_loader
from spikegate.support.errors import UserError

_PART_NUMBER_MASK = 0x0FFF_FFFF  # openFPGALoader may omit the version digit of an IDCODE


def check_board_attached(board: Board, *, flash: bool, overwrite_bootloader: bool = False) -> None:
    """Raise a UserError unless openFPGALoader finds `board` and `program_board` may write to it.

    With `flash`, this reads the flash of a board that may have a bootloader. The read makes the
    FPGA reload its configuration from the flash.
    """
    _prepare_target(board, flash=flash, overwrite_bootloader=overwrite_bootloader)


def program_board(
    board: Board, bitstream: Path, *, flash: bool, overwrite_bootloader: bool = False
) -> None:
    """Write `bitstream` to SRAM or, with `flash`, to address 0 of the configuration flash.

    `overwrite_bootloader` permits replacing a bootloader, and lifts its write protection.
    """
    target_options = _prepare_target(board, flash=flash, overwrite_bootloader=overwrite_bootloader)
    options = ["--write-flash", "--verify"] if flash else ["--write-sram"]
    if flash and overwrite_bootloader and board.may_have_bootloader:
        options.append("--unprotect-flash")
    result = run_loader(target_options, *options, path=bitstream)
    if result.failed:
        raise UserError(f"openFPGALoader failed: {result.describe_failure()}")


def _prepare_target(board: Board, *, flash: bool, overwrite_bootloader: bool) -> tuple[str, ...]:
    """Run every check that precedes a write, and return the options that select the board."""
    if board.idcode is None and not flash:
        raise UserError(f"the {board.name} is programmed through its flash; use --flash")
    detection = _detect_board(board)
    if board.idcode is not None:
        _check_idcode(board, detection)
    if flash and board.may_have_bootloader and not overwrite_bootloader:
        _check_no_bootloader(board, detection.target_options)
    return detection.target_options


def _detect_board(board: Board) -> LoaderResult:
    """Run `--detect` on the first of the board's cables that is connected."""
    for cable in board.cables:
        cable_options = ("--cable", cable) if cable else ()
        result = run_loader(("--board", board.loader, *cable_options), "--detect")
        if not result.cable_missing:
            break
    if result.exit_code:
        raise UserError(f"openFPGALoader failed: {result.describe_failure()}")
    return result


def _check_idcode(board: Board, detection: LoaderResult) -> None:
    match = re.search(r"idcode\s+(0x[0-9a-f]+)", detection.output, re.IGNORECASE)
    if not match:
        raise UserError(f"openFPGALoader found no FPGA: {detection.describe_failure()}")
    idcode = int(match[1], 16)
    # Only the version digit distinguishes a 12F from a 25F.
    mask = -1 if idcode > _PART_NUMBER_MASK else _PART_NUMBER_MASK
    matching_boards = [
        candidate
        for candidate in (board, *BOARDS.values())
        if candidate.loader == board.loader and (candidate.idcode or 0) & mask == idcode
    ]
    if board in matching_boards:
        return
    message = f"wrong FPGA size: the target is a {board.name}, but the IDCODE is {match[1]}"
    if matching_boards:
        message += "; use " + " or ".join(f"--board={other.name}" for other in matching_boards)
    raise UserError(message)


def _check_no_bootloader(board: Board, target_options: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory(prefix="spikegate-") as directory:
        dump_path = Path(directory, "flash.bin")
        options = ("--dump-flash", "--file-size", str(bootloader.HEADER_BYTES))
        result = run_loader(target_options, *options, path=dump_path)
        header = dump_path.read_bytes() if dump_path.exists() else b""
    # The file's length decides: after a complete read of an erased flash, the reload still fails.
    if len(header) < bootloader.HEADER_BYTES:
        risk: str | None = f"could not be checked for a bootloader ({result.describe_failure()})"
    else:
        risk = bootloader.find_overwrite_risk(header)
    if risk:
        raise UserError(
            f"the flash of the {board.name} {risk}; use --program to load SRAM only, "
            "or add --overwrite-bootloader to --flash to replace it"
        )
