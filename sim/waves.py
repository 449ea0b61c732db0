"""Records waveforms of the gateware. They are large, so each holds as few samples as possible."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from boards.protocol import InputSource
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from rtl.core import CoreVerilog
from sim.cosim import CoSimulation
from sim.scoreboard import MismatchError
from sim.verilator.simulator import SimulationError
from spikegate.support.arrays import NumpyArray


@contextmanager
def record_waves(
    network: Network,
    core: CoreVerilog,
    inputs: NumpyArray,
    path: Path | None,
    *,
    record_first_sample: bool = True,
) -> Iterator[None]:
    """Write a waveform of `core` on `inputs` to `path`, unless that is None.

    With `record_first_sample`, sample 0 is recorded on entry. If the block raises MismatchError,
    the waveform is replaced by one of the failing sample and its predecessor.
    """

    def record_sample(sample_index: int) -> None:
        if not path:
            return
        simulation = CoSimulation(network, core, waves=path)
        with suppress(MismatchError):
            if core.plan.source is InputSource.SAMPLES:
                simulation.run(inputs[max(0, sample_index - 1) : sample_index + 1])
            else:  # the front end's state depends on all earlier packets
                simulation.run_raw(
                    inputs[: get_front_end_config(network).count_packets(sample_index + 1)]
                )

    if record_first_sample:
        record_sample(0)
    try:
        yield
    except MismatchError as error:
        with suppress(SimulationError):
            record_sample(error.sample_index)
        raise
