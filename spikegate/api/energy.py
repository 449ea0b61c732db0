"""Converts gate-level measurements into energy per sample, per stage and per operation."""

from collections.abc import Sequence

import numpy as np

from quant.analysis import spike_rates
from quant.ir.network import Network
from rtl.backends.asic.energy import ENERGY_KINDS
from rtl.backends.asic.netlist import Netlist
from sim.gate_level import EnergyMeasurement
from spikegate.reports.build_report import (
    REAL_TIME_SECONDS,
    AsicStage,
    Energy,
    EnergyReport,
    SampleEnergy,
)
from spikegate.support.arrays import NumpyArray

_INTERCONNECT_STAGE_NAME = "between layers"


def summarize_energy(
    network: Network,
    netlist: Netlist,
    clock_mhz: float,
    codes: NumpyArray,
    measurements: Sequence[EnergyMeasurement],
) -> EnergyReport:
    """Return the means over `measurements`, which has one entry per sample of `codes`."""
    cycle_counts = np.array([entry.sample_result.cycle_count for entry in measurements])
    leakage_uw = netlist.sum_by_layer("leakage")
    idle_uj_per_cycle = measurements[0].idle_picojoules / 1e6
    energy_uj = np.array(  # shape (samples, stages, kinds), with leakage as the last kind
        [
            np.column_stack(
                [
                    measurement.picojoules / 1e6 + idle_uj_per_cycle * cycle_count,
                    leakage_uw * cycle_count / clock_mhz / 1e6,
                ]
            )
            for measurement, cycle_count in zip(measurements, cycle_counts, strict=True)
        ]
    )
    mean_uj = energy_uj.mean(axis=0)

    sample_rates = [spike_rates.measure_input_rates(network, sample[None]) for sample in codes]
    mean_rates = np.mean(sample_rates, axis=0).tolist()
    performed_counts = spike_rates.count_synaptic_operations(network, mean_rates)
    dense_counts = spike_rates.count_synaptic_operations(network)

    stage_names = [*(layer.name for layer in network.layers), _INTERCONNECT_STAGE_NAME]
    stage_energies = map(
        _make_energy, mean_uj, [*performed_counts, 0], [*dense_counts, 0], strict=True
    )
    stage_areas_mm2 = netlist.sum_by_layer("area") / 1e6
    clock_slowed_uj = mean_uj[:, :-1].sum() + leakage_uw.sum() * REAL_TIME_SECONDS
    idle_cycle_count = max(0, REAL_TIME_SECONDS * clock_mhz * 1e6 - cycle_counts.mean())
    return EnergyReport(
        total=_make_energy(mean_uj.sum(axis=0), sum(performed_counts), sum(dense_counts)),
        stages=tuple(map(AsicStage, stage_names, stage_areas_mm2, stage_energies, strict=True)),
        samples=tuple(
            SampleEnergy(spike_rates.get_encoding_sparsity(network, rates), sample_uj.sum())
            for rates, sample_uj in zip(sample_rates, energy_uj, strict=True)
        ),
        mean_cycle_count=cycle_counts.mean(),
        leakage_uw=leakage_uw.sum(),
        clock_slowed_uj=clock_slowed_uj,
        clock_running_uj=clock_slowed_uj + idle_uj_per_cycle.sum() * idle_cycle_count,
    )


def _make_energy(by_kind_uj: NumpyArray, performed_count: float, dense_count: float) -> Energy:
    total_uj = by_kind_uj.sum()
    return Energy(
        total_uj=total_uj,
        by_kind_uj=dict(zip((*ENERGY_KINDS, "leakage"), by_kind_uj, strict=True)),
        pj_per_operation=total_uj * 1e6 / performed_count if performed_count else None,
        pj_per_dense_operation=total_uj * 1e6 / dense_count if dense_count else None,
    )
