"""Decides how `sim.run` reads each of its paths: as prepared samples or as raw segments."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from quant.ir.network import Network
from quant.ir.samples import Samples
from sensing.preparation import ProgressWrapper
from sensing.selection import Selection
from spikegate.api import raw_inputs
from spikegate.api.inputs import convert_samples, log_short_clips, read_samples
from spikegate.api.raw_inputs import RawInputs
from spikegate.api.raw_pipe import open_standard_input
from spikegate.api.targets import TargetInput
from spikegate.support.errors import UserError

STANDARD_INPUT = Path("-")


class RunInputs:
    """The inputs of `classify_inputs` for `paths`, up to `limit` samples.

    Clips that the host preprocesses are read on construction, and everything else as it is used.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        network: Network,
        selection: Selection,
        limit: int | None,
        progress: ProgressWrapper,
        *,
        front_end: bool,
    ) -> None:
        self._groups: list[Iterable[TargetInput]] = []
        if STANDARD_INPUT in paths:
            if len(paths) > 1:
                raise UserError(
                    "- names standard input, which cannot be combined with other inputs"
                )
            selection.check_fields((), "standard input")
            self._groups.append([open_standard_input(network, limit, front_end=front_end)])
        elif front_end:
            sources = [raw_inputs.find_source(path, network, selection) for path in paths]
            self._groups.append(RawInputs(sources, network, limit, front_end=True))
        else:
            self._add_host_inputs(paths, network, selection, limit, progress)

    def __iter__(self) -> Iterator[TargetInput]:
        return chain.from_iterable(self._groups)

    def log_short_segments(self) -> None:
        """Log the number of raw segments that iteration has skipped, if any."""
        raw_groups = (group for group in self._groups if isinstance(group, RawInputs))
        if count := sum(group.short_segment_count for group in raw_groups):
            log_short_clips(count)

    def _add_host_inputs(
        self,
        paths: Sequence[Path],
        network: Network,
        selection: Selection,
        limit: int | None,
        progress: ProgressWrapper,
    ) -> None:
        sample_sets: list[Samples] = []  # of consecutive paths, which share one simulation
        for path in paths:
            if source := raw_inputs.find_continuous_source(path, network, selection):
                self._groups.append(RawInputs([source], network, limit, front_end=False))
                sample_sets = []
                settings = network.about.require_preprocessing()
                sample_count = sum(
                    raw_inputs.count_samples(settings, (clip.stop or 0) - clip.start)
                    for clip in source.clips
                )
            else:
                if not sample_sets:
                    self._groups.append([sample_sets])
                samples = read_samples(path, network, progress, limit=limit, **asdict(selection))
                sample_sets += convert_samples(network, samples)
                sample_count = len(samples.levels)
            if limit is not None:
                limit -= sample_count
                if limit <= 0:
                    return
