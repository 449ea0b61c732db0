"""Computes, with the golden model, what each port of a core must output in a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quant import golden
from quant.events import EventDecoder
from quant.golden import Result
from quant.ir.front_end import get_front_end_config
from quant.ir.interpreter import run_layers
from quant.ir.network import Network
from rtl.plan import split_layers
from sensing import fixed_point
from sim.scoreboard import ResultWord
from spikegate.support.arrays import NumpyArray


@dataclass(frozen=True)
class ExpectedOutputs:
    """The words of the output port, and each layer's state as in a `Trace`.

    With the front end, axis 0 of a convolution's state holds each window of the recording once.
    """

    words: list[ResultWord]
    spikes: list[NumpyArray | None]
    membranes: list[NumpyArray | None]
    codes: NumpyArray | None = None  # of the front end, as (windows, rows, packets, channels)


def compute_sample_outputs(
    network: Network, codes: NumpyArray, membrane_indices: Sequence[int]
) -> ExpectedOutputs:
    """Return the outputs for the prepared samples `codes`."""
    trace = golden.run(network, codes, spikes=True, membranes=membrane_indices)
    words = _build_words(network, trace.counts, [False] * len(codes), decoder=None)
    return ExpectedOutputs(words, trace.spikes, trace.membranes)


def compute_recording_outputs(
    network: Network, raw: NumpyArray, membrane_indices: Sequence[int] = ()
) -> ExpectedOutputs:
    """Return the outputs for the packets `raw`, which hold at least one sample."""
    config = get_front_end_config(network)
    convs, _ = split_layers(network)
    codes, idle_flags = fixed_point.run_front_end(raw, config)
    dense_indices = range(len(convs), len(network.layers))
    trace = golden.run(
        network,
        codes,
        spikes=dense_indices,
        membranes=[index for index in membrane_indices if index in dense_indices],
    )
    rule = network.about.event_rule
    decoder = EventDecoder(rule) if rule else None
    words = _build_words(network, trace.counts, idle_flags.tolist(), decoder)

    # The encoder has no state, so each window can be a sample of its own.
    windows = fixed_point.FrontEnd(config).push(raw).codes.swapaxes(0, 1)[:, :, None]
    layout = replace(network.layout, shape=windows.shape[1:])
    window_trace = run_layers(
        layout,
        [
            replace(conv, state_set_count=conv.state_set_count // config.window_count)
            for conv in convs
        ],
        windows,
        spikes=range(len(convs)),
        membranes=membrane_indices,
    )
    return ExpectedOutputs(
        words,
        window_trace.spikes + trace.spikes[len(convs) :],
        window_trace.membranes + trace.membranes[len(convs) :],
        np.reshape(layout.flatten_samples(windows), (-1, len(layout.rows), config.packet_count, 2)),
    )


def _build_words(
    network: Network, counts: NumpyArray, idle_flags: list[bool], decoder: EventDecoder | None
) -> list[ResultWord]:
    words = []
    for sample_counts, is_idle in zip(counts, idle_flags, strict=True):
        result = Result.from_counts(sample_counts, network.readout)
        detection = decoder.push(result, idle=is_idle) if decoder else None
        words.append(ResultWord(result, is_idle, gap=False, detection=detection))
    return words
