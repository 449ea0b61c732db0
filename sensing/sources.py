"""Finds the recordings that arguments name, and derives their labels and groups from the paths."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sensing.clips import LIST_SUFFIXES, Clip, find_clips, normalize_name, unify_case
from sensing.labels import NO_ACTIVITY
from sensing.recordings import RECORDING_SUFFIXES
from sensing.selection import DEFAULT_SELECTION, Selection
from sensing.timeline import is_background
from spikegate.support.errors import UserError

DEFAULT_GROUP = "1"

# As in "label_tap_idx_2" or "WALKING_1_3": the label, then numbers, of which the first is a group.
_COUNTER = r"(?:idx|index|session|subject|person|day|take|trial|rec|recording)"
_NAME_PATTERN = re.compile(
    r"(?:(?:label|class)[\W_]+)?(?P<label>.*?)"
    rf"(?:(?:[\W_]+{_COUNTER})?[\W_]*(?P<number>\d+)(?:(?:[\W_]+{_COUNTER}?|T)[\W_]*\d+)*)?",
    re.IGNORECASE | re.DOTALL,
)


def find_sources(
    arguments: Sequence[str],
    background_arguments: Sequence[str] = (),
    *,
    label: str = "",
    group: str = "",
    selection: Selection = DEFAULT_SELECTION,
) -> tuple[list[Clip], list[Path]]:
    """Return the recordings, each with a label and a group, and the clip lists that were read.

    An argument is `[LABEL][@GROUP]=PATH` or `PATH`: a recording, a directory, a glob pattern or a
    clip list. `label` and `group` apply where neither the argument nor a list specifies one. A
    recording that `background_arguments` names is background, even if `arguments` names it too.
    """
    list_paths: list[Path] = []

    def expand_arguments(texts: Sequence[str]) -> list[Clip]:
        clips = []
        for prefix_label, prefix_group, path in (
            item for text in texts for item in _parse_argument(text)
        ):
            if path.suffix.lower() in LIST_SUFFIXES:
                list_paths.append(path)
            for clip in find_clips(path, selection):
                clip_label = normalize_name(prefix_label or clip.label or label)
                clip_group = normalize_name(prefix_group or clip.group or group)
                clips.append(replace(clip, label=clip_label, group=clip_group))
        return clips

    background = [
        replace(clip, label=NO_ACTIVITY) for clip in expand_arguments(background_arguments)
    ]
    background_paths = {clip.path.resolve() for clip in background}
    sources = [
        clip for clip in expand_arguments(arguments) if clip.path.resolve() not in background_paths
    ]
    sources = unify_case(_derive_labels(_remove_duplicates([*sources, *background])))
    return unify_case(_derive_groups(sources)), list_paths


def _parse_argument(argument: str) -> list[tuple[str, str, Path]]:
    """Return the label, the group and the path of each file that `argument` names."""
    prefix = ""
    paths = _expand_path(argument)
    if not paths and "=" in argument:
        prefix, _, path_text = argument.partition("=")
        paths = _expand_path(path_text)
    if not paths:
        raise UserError(f"{argument}: no such file, and no recording matches it")
    label, _, group = prefix.partition("@")
    return [(label, group, path) for path in paths]


def _expand_path(text: str) -> list[Path]:
    """Return the file `text`, or the recordings in the directories or files that match it."""
    if not text:
        return []
    # A shell expands neither a pattern nor a tilde after "LABEL=".
    path = Path(text) if Path(text).exists() else Path(text).expanduser()
    if path.is_file():
        return [path]
    matches = [str(path)] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    names = [
        name
        for match in matches
        for name in glob.glob(f"{glob.escape(match)}/**", recursive=True) or [match]  # noqa: PTH207
    ]
    paths = sorted(map(Path, names))
    return [path for path in paths if path.suffix.lower() in RECORDING_SUFFIXES and path.is_file()]


def _remove_duplicates(sources: Sequence[Clip]) -> list[Clip]:
    """Keep one clip of each packet range. Refuse conflicting labels or groups."""
    unique_sources: dict[tuple[object, ...], Clip] = {}
    for source in sources:
        key = (source.path.resolve(), source.selection, source.start, source.stop)
        earlier = unique_sources.get(key, source)
        names = {}
        for field in ("label", "group"):
            earlier_name = getattr(earlier, field)
            name = getattr(source, field)
            if earlier_name and name and earlier_name.casefold() != name.casefold():
                raise UserError(f"{source}: has two {field}s, {earlier_name!r} and {name!r}")
            names[field] = earlier_name or name
        unique_sources[key] = replace(earlier, **names)
    return list(unique_sources.values())


def _derive_labels(sources: Sequence[Clip]) -> list[Clip]:
    """Use the file names without their numbers, or else the directory names if only they differ."""
    paths = [source.path for source in sources if not source.label]
    file_labels = {_get_file_label(path).casefold() for path in paths}
    directory_names = {_get_directory_name(path) for path in paths}
    # Directories such as "day1" and "day2" are sessions of one class.
    directory_labels = {_parse_name(name)[0].casefold() for name in directory_names}
    use_directories = len(file_labels) == 1 and len(directory_labels) > 1

    def derive_label(path: Path) -> str:
        file_label = "" if use_directories else _get_file_label(path)
        if label := file_label or _get_directory_name(path):
            return label
        raise UserError(f"{path}: its name gives no label; specify LABEL=FILE")

    return [replace(source, label=source.label or derive_label(source.path)) for source in sources]


def _derive_groups(sources: Sequence[Clip]) -> list[Clip]:
    """Use the first part of the paths that gives at least two groups with most of the classes.

    A recording that matches no such group, or that lacks a group where others have one, joins the
    first group, which training uses by default.
    """
    event_sources = [source for source in sources if not is_background(source)]
    label_count = len({source.label for source in event_sources})
    get_groups: list[Callable[[Path], str]] = [_get_directory_name, _get_number, _get_stem]
    for get_group in get_groups:
        labels_by_group = defaultdict(set)
        for source in event_sources:
            labels_by_group[(source.group or get_group(source.path)).casefold()].add(source.label)
        labels_by_group.pop("", None)
        if sum(2 * len(labels) > label_count for labels in labels_by_group.values()) > 1:
            sources = [
                replace(source, group=get_group(source.path))
                if not source.group and get_group(source.path).casefold() in labels_by_group
                else source
                for source in sources
            ]
            break
    groups = {source.group for source in sources if source.group and not is_background(source)}
    first_group = min(groups, key=lambda name: (len(name), name), default=DEFAULT_GROUP)
    return [replace(source, group=source.group or first_group) for source in sources]


def _parse_name(name: str) -> tuple[str, str]:
    """Return the label and the first trailing number of `name`. Either may be empty."""
    match = _NAME_PATTERN.fullmatch(name)
    assert match is not None
    number = match["number"]
    return normalize_name(match["label"]), str(int(number)) if number else ""


def _get_file_label(path: Path) -> str:
    return _parse_name(path.stem)[0]


def _get_number(path: Path) -> str:
    return _parse_name(path.stem)[1]


def _get_stem(path: Path) -> str:
    return normalize_name(path.stem)


def _get_directory_name(path: Path) -> str:
    return normalize_name(path.parent.resolve().name)
