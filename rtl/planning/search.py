"""The plans that exist for a network: those of the presets, and those that fit a board.

`rtl.planning.selection.select_plan` chooses among them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from boards.catalog import LARGE_BOARD, SMALL_BOARD, Board
from boards.protocol import InputSource
from quant.ir.front_end import get_front_end_config
from quant.ir.layers import Conv
from quant.ir.network import Network
from quant.packing.beats import count_input_beats
from quant.packing.weight_image import Folding, TableLayout, compute_required_weight_bits
from rtl.cost import Area
from rtl.folded.cost import estimate_folded_conv_area
from rtl.frontend.preprocessor import compute_window_cycles
from rtl.plan import (
    DenseParallelism,
    FoldedPlan,
    Plan,
    UnrolledPlan,
    get_sample_hop,
    list_row_counts,
    split_layers,
)
from rtl.planning.legality import fits_board
from rtl.planning.rates import SpikeRates, list_input_activities
from rtl.planning.resources import compute_total_area
from rtl.unrolled.stages.dense import DenseStage
from rtl.unrolled.stages.mapping import map_to_stages
from spikegate.support.bits import list_divisors

# The fractions of spiking inputs that a preset is sized for. Higher rates only add latency.
_FIRST_RATE = 0.30
_HIDDEN_RATE = 0.15
_MAX_DUTY_CYCLE = 0.85  # of a dense layer, so that it can drain its queue after a burst
_MAX_ACCUMULATORS = 256
_TARGET_LOOKUPS = 256  # per position when folded: the paper's shape at twice real time and 24 MHz
_MAX_INPUTS_PER_LOOKUP = 6
_SPARE_BITS = (2, 1, 0)  # for retrained networks, whose weights may be wider
_LOGIC_CELLS_PER_BRAM = 100  # the cost of a block RAM when table layouts are compared


@dataclass(frozen=True)
class _Option[T]:
    """One implementation of a layer, with its estimated cost."""

    setting: T
    cycle_count: float
    area: Area


def get_sizing_rates(network: Network) -> SpikeRates:
    """Return the input rates of the dense layers that the presets are sized for."""
    _, dense = split_layers(network)
    return SpikeRates([_FIRST_RATE, *[_HIDDEN_RATE] * (len(dense) - 1)])


def compute_cycle_budget(network: Network, row_count: int, source: InputSource) -> float:
    """Return the cycles per sample within which a dense layer never stalls the input."""
    if sample_hop := get_sample_hop(network, source):  # the window buffer decouples the two rates
        window_cycles = compute_window_cycles(get_front_end_config(network), network.layout.rows)
        return _MAX_DUTY_CYCLE * sample_hop * window_cycles
    convs, _ = split_layers(network)
    step_count = convs[0].step_count if convs else 1
    return _MAX_DUTY_CYCLE * count_input_beats(network, row_count) * step_count


def make_unrolled_plan(network: Network, row_count: int, source: InputSource) -> Plan:
    """Return the plan whose dense layers are the smallest that never stall the input."""
    budget = compute_cycle_budget(network, row_count, source)
    layers = _list_dense_options(network, row_count, source, get_sizing_rates(network), LARGE_BOARD)
    parallelism = tuple(
        min(_filter_options(options, budget), key=lambda option: option.area.lut4).setting
        for options in layers
    )
    return UnrolledPlan(parallelism, row_count, source=source)


def make_folded_plans(network: Network) -> list[FoldedPlan]:
    """Return the plans of the `small` preset, from the most spare weight bits to none."""
    convs, dense = split_layers(network, folded=True)
    conv_bits = max(map(compute_required_weight_bits, convs), default=0)
    dense_bits = max(map(compute_required_weight_bits, dense))
    return [
        FoldedPlan(
            Folding(
                conv_bits + spare_bits,
                dense_bits + spare_bits,
                tuple(_select_tables(conv, conv_bits + spare_bits) for conv in convs),
            )
        )
        for spare_bits in _SPARE_BITS
    ]


def enumerate_unrolled_plans(
    network: Network,
    board: Board | None,
    rates: SpikeRates,
    source: InputSource,
    min_cycles: float = 0,
) -> Iterator[Plan]:
    """Yield the smallest plan that fits `board` for each cycle count of the slowest layer.

    No layer is made faster than `min_cycles` per sample. With no board, size is unlimited.
    """
    for row_count in list_row_counts(network) if source is InputSource.SAMPLES else [1]:
        layers = _list_dense_options(network, row_count, source, rates, board or LARGE_BOARD)
        baseline = UnrolledPlan(
            tuple(options[0].setting for options in layers), row_count, source=source
        )
        for parallelism in _enumerate_settings(network, board, baseline, layers, min_cycles):
            yield UnrolledPlan(parallelism, row_count, source=source)


def enumerate_folded_plans(network: Network, board: Board) -> list[Plan]:
    """Return the `small` preset's plans that fit `board`, or else those with other table sizes."""
    preset_plans = make_folded_plans(network)
    if fitting := [plan for plan in preset_plans if fits_board(network, plan, board)]:
        return list(fitting)
    narrowest = preset_plans[-1].folding
    bits = (narrowest.conv_bits, narrowest.dense_bits)
    layers = [
        [
            _Option(
                tables,
                conv.state_set_count * conv.length * tables.count_lookups(conv),
                estimate_folded_conv_area(conv, tables, narrowest.conv_bits, board),
            )
            for tables in _list_tables(conv)
        ]
        for conv in split_layers(network)[0]
    ]
    baseline = FoldedPlan(Folding(*bits, tuple(options[0].setting for options in layers)))
    return [
        FoldedPlan(Folding(*bits, tables))
        for tables in _enumerate_settings(network, board, baseline, layers, 0)
    ]


def _enumerate_settings[T](
    network: Network,
    board: Board | None,
    baseline: Plan,
    layers: Sequence[Sequence[_Option[T]]],
    min_cycles: float,
) -> Iterator[tuple[T, ...]]:
    """Yield a setting for each of `layers`, once for every cycle budget that fits `board`.

    `baseline` is the plan made of each layer's first option. It gives the area of everything else.
    """
    total = compute_total_area(network, baseline, board or LARGE_BOARD)
    if board and total.spram > board.sprams:
        return
    fixed_luts = total.lut4 - sum(options[0].area.lut4 for options in layers)
    fixed_brams = total.bram - sum(options[0].area.bram for options in layers)
    budgets = {max(option.cycle_count, min_cycles) for options in layers for option in options}
    yielded = set()
    for budget in sorted(budgets):
        # A multiple-choice knapsack: the fewest LUTs for each number of block RAMs.
        best: dict[int, tuple[float, tuple[T, ...]]] = {fixed_brams: (fixed_luts, ())}
        for options in layers:
            previous = best
            best = {}
            for option in _filter_options(options, budget):
                for previous_brams, (previous_luts, settings) in previous.items():
                    brams = previous_brams + option.area.bram
                    luts = previous_luts + option.area.lut4
                    if board and (brams > board.block_rams or luts > board.lut4):
                        continue
                    if brams not in best or luts < best[brams][0]:
                        best[brams] = (luts, (*settings, option.setting))
        if best:
            _, settings = min(best.values(), key=lambda entry: entry[0])
            if settings not in yielded:
                yielded.add(settings)
                yield settings


def _filter_options[T](options: Sequence[_Option[T]], budget: float) -> list[_Option[T]]:
    """Return the options that take at most `budget` cycles, or else the fastest."""
    limit = max(budget, min(option.cycle_count for option in options))
    return [option for option in options if option.cycle_count <= limit]


def _list_dense_options(
    network: Network, row_count: int, source: InputSource, rates: SpikeRates, board: Board
) -> list[list[_Option[DenseParallelism]]]:
    """Return the options of each dense layer. No option's cost depends on another layer's."""
    _, dense = split_layers(network)
    smallest = UnrolledPlan((DenseParallelism(1),) * len(dense), row_count, source=source)
    stages = [stage for stage in map_to_stages(network, smallest) if isinstance(stage, DenseStage)]
    layers = []
    for stage, activity in zip(stages, list_input_activities(network, rates), strict=True):
        # The readout accepts one value per cycle.
        max_update_count = 1 if stage is stages[-1] else _MAX_ACCUMULATORS
        layers.append(
            [
                _Option(
                    variant.config.parallelism,
                    variant.estimate_accumulation_cycles(activity.bit_rate),
                    Area(variant.name, 0).add_areas(variant.estimate_areas(board)),
                )
                for variant in stage.list_variants(_MAX_ACCUMULATORS, max_update_count)
            ]
        )
    return layers


def _list_tables(layer: Conv) -> list[TableLayout]:
    return [
        TableLayout(lane_count, inputs_per_lookup)
        for lane_count in list_divisors(layer.neuron_count)
        if lane_count < _MAX_ACCUMULATORS
        for inputs_per_lookup in range(1, _MAX_INPUTS_PER_LOOKUP + 1)
    ]


def _select_tables(layer: Conv, weight_bits: int) -> TableLayout:
    def compute_cost(tables: TableLayout) -> tuple[int, float]:
        area = estimate_folded_conv_area(layer, tables, weight_bits, SMALL_BOARD)
        lookup_count = max(tables.count_lookups(layer), _TARGET_LOOKUPS)
        return lookup_count, area.lut4 + _LOGIC_CELLS_PER_BRAM * area.bram

    return min(_list_tables(layer), key=compute_cost)
