"""Parses the text of a clip list: its encoding, delimiter, header and rows."""

import csv
import difflib
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import charset_normalizer

from spikegate.support.errors import UserError

type Row = tuple[int, dict[str, str]]  # the line number, and the cells by column name

# A spreadsheet may add ".0" or ",00". Three digits there could be thousands, so are refused.
INTEGER_PATTERN = re.compile(r"(\d+)([.,]00?)?", re.ASCII)

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference: nearly any bytes are cp1252
_DELIMITERS = ",;\t"
# Each column, and other names under which ignoring it would change the result.
_COLUMN_SYNONYMS = {
    "file": ("filename", "filepath", "path", "recording"),
    "label": ("class", "category", "gesture", "activity", "target", "truth", "lbl", "y"),
    "group": (),
    "start": ("begin", "beginning", "from", "first", "onset", "t0"),
    "stop": ("end", "to", "last", "until", "finish", "offset", "t1"),
    "sensor": (),
    "subsweep": (),
}
# Names that resemble these, such as `antennas`, are ordinary descriptive columns.
_EXACT_COLUMNS = ("antenna", "variable")
_COLUMNS = (*_COLUMN_SYNONYMS, *_EXACT_COLUMNS)
_SOURCE_COLUMNS = ("file", "sensor", "subsweep", "antenna", "variable")
_QUALIFIER_PATTERN = re.compile(
    r"\b(id|idx|index|name|no|number|clip|true|packet|sweep|frame|sample|time|m?s|sec(ond)?)s?\b"
)
_MIN_TYPO_SIMILARITY = 0.8
_SIMILAR_UNRELATED_NAMES = ("state", "stats", "stars")


def read_rows(path: Path) -> list[Row]:
    """Return the non-empty rows below the header, which a title or a `sep=` line may precede."""
    lines = io.StringIO(_decode_text(path.read_bytes()), newline="").readlines()
    header_index, delimiter, header = _find_header(lines)
    _check_header(header)
    rows = []
    for line_number, cells in _parse_records(lines, header_index + 1, delimiter):
        _check_no_quoted_rows(path, line_number, cells, delimiter)
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise UserError(
                f"line {line_number}: it has {len(cells)} cells, and the header has {len(header)}"
            )
        rows.append((line_number, dict(zip(header, cells, strict=False))))
    if "start" not in header:
        _check_no_range_columns(rows)
    return rows


def find_recording(list_path: Path, cell: str) -> Path | None:
    """Return the existing file that `cell` names, relative to the clip list `list_path`."""
    # A backslash is a Windows separator, unless a file has it in its name.
    paths = (list_path.parent / name for name in (cell, cell.replace("\\", "/")))
    return next(filter(Path.is_file, paths), None)


def _decode_text(data: bytes) -> str:
    # An infinite threshold disables the test for natural language, which a table fails.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"))
    if not matches:
        raise UserError("is not text in UTF-8, UTF-16 or cp1252")
    return str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding)))


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line index, the delimiter and the column names in lower case."""
    misnamed_header: list[str] = []
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip().lower() for cell in cells]
            if "file" in names:
                while not names[-1]:
                    names.pop()
                return index, delimiter, names
            if not misnamed_header and index < 10:
                misnamed_header = [name for name in names if _is_misnamed(name, "file")]
    advice = f"; rename the column {misnamed_header[0]!r} to 'file'" if misnamed_header else ""
    raise UserError(f"has no header with the columns file, label, group, start, stop{advice}")


def _check_header(header: Sequence[str]) -> None:
    extra_names = [name for name in header if name not in _COLUMNS]
    for column in _COLUMNS:
        if header.count(column) > 1:
            raise UserError(f"its header has {column} twice")
    for column in _COLUMN_SYNONYMS:
        misnamed = [name for name in extra_names if _is_misnamed(name, column)]
        if misnamed and column not in header:
            rule = " (both start and stop count packets)" if column in ("start", "stop") else ""
            raise UserError(
                f"its header has {misnamed[0]!r} and no {column!r}; rename that column{rule}"
            )
    if ("start" in header) != ("stop" in header):
        raise UserError("its header must have both start and stop, or neither")


def _is_misnamed(name: str, column: str) -> bool:
    """Whether `name` is a synonym or a typo of `column`, with or without a unit or qualifier."""
    words = re.sub(r"[\W_]+", " ", name)
    for stem in (words.replace(" ", ""), _QUALIFIER_PATTERN.sub("", words).replace(" ", "")):
        is_typo = difflib.get_close_matches(stem, [column], cutoff=_MIN_TYPO_SIMILARITY)
        if stem in _COLUMN_SYNONYMS[column] or (is_typo and stem not in _SIMILAR_UNRELATED_NAMES):
            return True
    return False


def _parse_records(
    lines: Sequence[str], first_index: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the stripped cells of each non-empty record."""
    # Only an unterminated quote makes a record include the appended empty line. The reader's
    # strict mode would detect that too, but it also refuses a space after a closing quote.
    reader = csv.reader([*lines[first_index:], "\n"], delimiter=delimiter, skipinitialspace=True)
    line_number = first_index + 1
    try:
        for record in reader:
            if record and first_index + reader.line_num > len(lines):
                raise UserError(f'line {line_number}: a quote (") is not terminated')
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield line_number, cells
            line_number = first_index + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f'line {line_number}: a quote (") may be unterminated: {error}') from None


def _check_no_quoted_rows(
    path: Path, line_number: int, cells: Sequence[str], delimiter: str
) -> None:
    """Refuse a multi-line cell that contains later rows, as two stray quotes produce."""
    for line in (line for cell in cells for line in cell.splitlines()[1:]):
        if any(find_recording(path, text.strip(' "')) for text in line.split(delimiter)):
            raise UserError(
                f'line {line_number}: a quote (") is not terminated before the row {line!r}'
            )


def _check_no_range_columns(rows: Sequence[Row]) -> None:
    """Refuse two or more unknown integer columns that distinguish rows of the same recording."""
    first_rows: dict[tuple[str, ...], dict[str, str]] = {}
    for _, cells in rows:
        source = tuple(cells.get(column, "") for column in _SOURCE_COLUMNS)
        first_cells = first_rows.setdefault(source, cells)
        names = [
            name
            for name, text in cells.items()
            if name not in _COLUMNS
            and text != first_cells[name]
            and INTEGER_PATTERN.fullmatch(text)
        ]
        if len(names) > 1:
            raise UserError(
                f"its rows of {cells['file']} differ in {' and '.join(map(repr, names))}; "
                "columns that select packets must be named start and stop"
            )
