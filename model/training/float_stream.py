"""Runs a float model on the overlapping samples of continuous input."""

from collections.abc import Iterator

import torch

from model.kernels import fast_forward
from model.networks.model import Model
from model.training.loop import get_device
from quant.golden import Result
from sensing.packets import Packets
from sensing.settings import MAX_CODE, PreprocessingConfig
from sensing.streams import PacketStream, iter_blocks
from spikegate.support.arrays import NumpyArray

_BATCH_VALUES = 1 << 19


def iter_float_results(
    model: Model, settings: PreprocessingConfig, cir: Packets
) -> Iterator[tuple[Result, bool, bool]]:
    """Yield each sample's result, idle flag and gap flag. `model` must be a spiking model."""
    model.to(get_device()).eval()
    stream = PacketStream(settings)
    for block in iter_blocks(cir):
        for output in stream.push(block):
            results = _classify_codes(model, output.codes)
            yield from zip(results, output.idle_flags, output.gap_flags, strict=True)


@torch.no_grad()
def _classify_codes(model: Model, codes: NumpyArray) -> list[Result]:
    results: list[Result] = []
    batch_size = max(1, _BATCH_VALUES * len(codes) // max(1, codes.size))
    for start in range(0, len(codes), batch_size):
        batch = torch.from_numpy(codes[start : start + batch_size].copy())
        scores = fast_forward.run_model(model, batch.to(get_device()) / MAX_CODE).scores
        results += map(Result.from_counts, scores.int().cpu().numpy())
    return results
