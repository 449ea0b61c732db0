"""Training step time against plain snnTorch, and preprocessing throughput against real time."""

import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch
from threadpoolctl import threadpool_limits

from bench.timing import measure_seconds, print_table
from model.kernels import fast_forward
from model.networks.architecture import Architecture
from model.networks.model import Model
from model.training import dataset
from model.training.config import TrainingConfig
from model.training.loop import compute_loss
from sensing import preprocessing
from sensing.settings import DISC, DISC_PACKET_RATE
from sensing.simulator import channel


def benchmark_training() -> None:
    results = {}
    for name, use_fast_forward in (("plain snnTorch", False), ("spikegate", True)):
        # A new process per measurement, so that the peak memory figures are independent.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results[name] = pool.submit(_measure_training_step, use_fast_forward).result()
    baseline_seconds, _ = results["plain snnTorch"]
    rows = [
        (name, f"{seconds:.3f}", f"{peak_gigabytes:.2f}", f"{baseline_seconds / seconds:.0f}")
        for name, (seconds, peak_gigabytes) in results.items()
    ]
    title = (
        f"A training step of {TrainingConfig.batch_size} full-size samples, "
        f"{torch.get_num_threads()} threads"
    )
    print_table(title, ("", "seconds", "peak memory, GB", "speedup"), rows)


def _measure_training_step(use_fast_forward: bool) -> tuple[float, float]:
    """Return the duration of a step in seconds, and this process's peak memory in GB."""
    config = TrainingConfig()
    model = Model(Architecture())
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    codes = torch.randint(256, (config.batch_size, *DISC.shape), dtype=torch.uint8)
    classes = torch.arange(config.batch_size) % 4

    def run_step() -> None:
        if use_fast_forward:
            output = fast_forward.run_model(
                model,
                dataset.rotate_phase(codes) / 255,
                reconstruction_fraction=config.reconstruction_fraction,
            )
        else:
            output = model(codes / 255, reconstruct=True)
        optimizer.zero_grad()
        compute_loss(output, classes, torch.ones(4), config).backward()
        optimizer.step()

    seconds = measure_seconds(run_step, repeat_count=2)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def benchmark_preprocessing() -> None:
    rows = []
    for recording_seconds in (2.1, 21):
        packet_count = round(recording_seconds * DISC_PACKET_RATE)
        cir = channel.RecordingSpec(9, 1, "walking", 1, packet_count).simulate_cir()
        with threadpool_limits(1):
            seconds = measure_seconds(partial(preprocessing.compute_samples, cir, DISC))
        rows.append(
            (f"{recording_seconds:g}", f"{seconds * 1e3:.1f}", f"{recording_seconds / seconds:.0f}")
        )
    headers = ("recording, s", "ms", "x real time")
    print_table("Preprocessing 110 range bins on one core", headers, rows)
