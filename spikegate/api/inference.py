"""Classifies each sample on the golden model, in simulated gateware or on a board."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from quant.ir.samples import Samples
from sensing.selection import DEFAULT_SELECTION
from spikegate.api.answers import Answer
from spikegate.api.inputs import check_network, convert_samples
from spikegate.api.raw_arrays import convert_recordings, validate_first_segment
from spikegate.api.raw_inputs import RawInputs, find_source
from spikegate.api.targets import classify_inputs, generate_target_core, select_target, watch_board

if TYPE_CHECKING:
    from sim.virtual_board.server import VirtualBoard


def run(
    network: Network,
    samples: Samples | Sequence[Samples] | ArrayLike,
    on: str = "golden",
    *,
    preset: str | None = None,
    port: str | PathLike[str] | None = None,
    spikes: bool = False,
    waves: str | PathLike[str] | None = None,
) -> Iterator[Answer]:
    """Return an answer for each sample. On "rtl", any difference from the golden model raises.

    `on` is "golden", "rtl" or "board"; the last requires `port`. `spikes` adds each layer's spikes
    to the answers. `waves` names a waveform file, which records the first mismatching sample and
    its predecessor or, if all samples match, the first sample.
    """
    check_network(network)
    sample_sets = convert_samples(network, samples)
    target = select_target(network, on, preset=preset, port=port, spikes=spikes, waves=waves)
    return classify_inputs(target, [sample_sets])


def run_raw(
    network: Network,
    recordings: Iterable[ArrayLike] | ArrayLike | PathLike[str] | None,
    on: str = "golden",
    *,
    preset: str | None = None,
    port: str | PathLike[str] | None = None,
    spikes: bool = False,
    waves: str | PathLike[str] | None = None,
) -> Iterator[Answer]:
    """Classify a path or arrays of packets through the front end. The options are those of `run`.

    An array is int16 (packets, bins, 2), or complex as in a recording. With None for
    `recordings`, it yields the results of a board that reads a sensor over SPI.
    """
    check_network(network)
    get_front_end_config(network)
    segments = None
    if isinstance(recordings, str | PathLike):
        source = find_source(Path(recordings), network, DEFAULT_SELECTION)
        segments = validate_first_segment(iter(RawInputs([source], network, front_end=True)))
    elif recordings is not None:
        segments = convert_recordings(network, recordings)
    target = select_target(
        network, on, front_end=True, preset=preset, port=port, spikes=spikes, waves=waves
    )
    return watch_board(target) if segments is None else classify_inputs(target, segments)


def virtual_board(
    network: Network, *, preset: str | None = None, front_end: bool = False
) -> AbstractContextManager[VirtualBoard]:
    """Serve a simulated board for the duration of a `with` block. Its `port` is a serial port."""
    from sim.virtual_board.server import serve_board

    check_network(network)
    return serve_board(network, generate_target_core(network, preset, front_end))
