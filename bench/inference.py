"""Inference latency of the golden model, against plain snnTorch."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from bench.timing import measure_seconds, print_table
from model.networks.model import Model
from quant import golden
from quant.ir.network import Network
from spikegate.support.arrays import NumpyArray

_TORCH_SAMPLE_COUNT = 8


def benchmark_inference(network: Network, model: Model, codes: NumpyArray) -> None:
    x = torch.from_numpy(codes[:_TORCH_SAMPLE_COUNT] / np.float32(255))
    rows = []
    for thread_count in sorted({1, torch.get_num_threads()}):
        with threadpool_limits(thread_count), torch.inference_mode():
            torch_seconds = measure_seconds(lambda: [model(sample) for sample in x.split(1)])
            golden_seconds = measure_seconds(lambda: golden.run(network, codes))
        torch_ms = 1e3 * torch_seconds / len(x)
        golden_ms = 1e3 * golden_seconds / len(codes)
        speedup = torch_ms / golden_ms
        rows.append((str(thread_count), f"{torch_ms:.0f}", f"{golden_ms:.2f}", f"{speedup:.0f}"))
    headers = ("threads", "snnTorch, ms", "golden model, ms", "speedup")
    print_table("Latency per sample on the CPU", headers, rows)
