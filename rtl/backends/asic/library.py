"""A cell library read from Liberty files, and the cells that the flow instantiates by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rtl.backends.asic import liberty
from rtl.backends.asic.cell import Cell
from spikegate.support.errors import UserError, wrap_read_errors

_MAX_FILE_GB = 0.5


@dataclass(frozen=True)
class Library:
    cells: dict[str, Cell]
    flip_flop: Cell  # the smallest; logic is mapped to the cells of its file
    clock_gate: Cell
    buffer: Cell

    @property
    def macros(self) -> list[Cell]:
        return [cell for cell in self.cells.values() if cell.memory]

    def find_tie_cell(self, level: int) -> tuple[str, str]:
        """Return the names of the cell and of its pin that drive the constant `level`."""
        for cell in self.cells.values():
            for pin in cell.group.iter_groups("pin"):
                if pin.attributes.get("function") == str(level):
                    return cell.name, pin.name
        raise UserError(f"{self.flip_flop.path}: has no cell that drives a constant {level}")


def read_library(paths: Sequence[Path]) -> Library:
    """Read the Liberty files `paths` of one corner. A directory selects its .lib files."""
    cells: dict[str, Cell] = {}
    files = (file for path in paths for file in sorted(path.glob("*.lib")) or [path])
    for path in dict.fromkeys(files):
        with wrap_read_errors(path, "a Liberty file", _MAX_FILE_GB):
            library = liberty.parse_liberty(path.read_text("latin-1"))
        for group in library.iter_groups("cell"):
            if group.name in cells:
                raise UserError(
                    f"{cells[group.name].path} and {path} both have {group.name}; give one corner"
                )
            cells[group.name] = Cell(group, library, path)

    def select_smallest(candidates: list[Cell], kind: str) -> Cell:
        if not candidates:
            raise UserError(f"the Liberty files have no {kind}; give the standard cells' file too")
        return min(candidates, key=lambda cell: cell.area)

    return Library(
        cells,
        select_smallest([cell for cell in cells.values() if cell.register], "flip-flop"),
        select_smallest(
            [cell for cell in cells.values() if cell.clock_gate_pins], "integrated clock gate"
        ),
        select_smallest([cell for cell in cells.values() if cell.is_usable_buffer], "buffer"),
    )
