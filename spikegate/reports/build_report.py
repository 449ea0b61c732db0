"""The results of FPGA, ASIC and IP builds. `report_schema` maps them to `report.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from quant.ir.network import Network
from quant.ir.samples import Samples
from rtl.backends.fpga.flow import ResourceUsage, StageResources
from rtl.backends.timing import PathSegment, Timing
from rtl.plan import Plan

REAL_TIME_SECONDS = 2.0  # the duration of a sample, for the real-time energy figures


@dataclass(frozen=True)
class BuildInputs:
    """Identifies the network, and the samples on which rates and energy were measured."""

    network_source: str
    network_fingerprint: str
    sample_set_name: str

    @classmethod
    def from_network(cls, network: Network, samples: Samples) -> Self:
        return cls(network.about.source, network.fingerprint, samples.name)


@dataclass(frozen=True)
class CoreSummary:
    """The generated core. `sha256` is that of its Verilog."""

    plan: Plan
    sha256: str
    verification: str  # what was co-simulated, as a phrase that follows "the core is"


@dataclass(frozen=True, kw_only=True)
class IpReport:
    inputs: BuildInputs
    core: CoreSummary


@dataclass(frozen=True, kw_only=True)
class FpgaReport:
    inputs: BuildInputs
    core: CoreSummary
    board_name: str
    resources: ResourceUsage  # of the whole design, after routing
    stages: tuple[StageResources, ...]  # after synthesis
    clock_mhz: float
    timing: Timing
    seed: int
    verilog_sha256: str
    bitstream_sha256: str
    request_sha256: str  # of everything that determines the bitstream; the key for reusing it
    file_names: tuple[str, ...]


@dataclass(frozen=True)
class Energy:
    """Mean energy per sample. A per-operation figure is None where there are no operations."""

    total_uj: float
    by_kind_uj: Mapping[str, float]
    pj_per_operation: float | None  # per synaptic operation performed
    pj_per_dense_operation: float | None  # per dense-equivalent synaptic operation


@dataclass(frozen=True)
class AsicStage:
    name: str
    area_mm2: float
    energy: Energy


@dataclass(frozen=True)
class SampleEnergy:
    sparsity: float  # of the sample's encoding
    energy_uj: float


@dataclass(frozen=True, kw_only=True)
class EnergyReport:
    """The results of gate-level simulation."""

    total: Energy
    stages: tuple[AsicStage, ...]
    samples: tuple[SampleEnergy, ...]
    mean_cycle_count: float
    leakage_uw: float
    # Per sample of `REAL_TIME_SECONDS`, with the clock slowed to match or left running.
    clock_slowed_uj: float
    clock_running_uj: float


@dataclass(frozen=True, kw_only=True)
class AsicReport:
    inputs: BuildInputs
    core: CoreSummary
    library_name: str
    area_mm2: float  # of cells and macros
    macro_area_mm2: float
    cell_count: int
    clock_mhz: float
    timing: Timing
    energy: EnergyReport
    file_names: tuple[str, ...]

    @property
    def stages_with_total(self) -> tuple[AsicStage, ...]:
        """The rows of the area and energy table."""
        return (*self.energy.stages, AsicStage("total", self.area_mm2, self.energy.total))


type BuildReport = IpReport | FpgaReport | AsicReport


def round_timing(timing: Timing) -> Timing:
    """Round to the precision of `report.json`, so that a reused build shows the same figures."""
    critical_path = tuple(PathSegment(cell, round(ns, 3)) for cell, ns in timing.critical_path)
    return Timing(round(timing.fmax_mhz, 2), critical_path)
