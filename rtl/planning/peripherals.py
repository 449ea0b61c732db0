"""The costs of the blocks around the network: the front end and the link."""

from amaranth import Shape
from amaranth.utils import ceil_log2

from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from quant.packing.beats import count_beat_bits, count_input_beats
from rtl.cost import LINK_AREA_NAME, Area, MemoryShape
from rtl.families import get_family
from rtl.frontend.packet_buffer import SENSOR_WORD, get_buffer_depth
from rtl.frontend.preprocessor import compute_window_cycles
from rtl.frontend.scorer import SCORE_BITS
from rtl.lib.fifo import Fifo
from rtl.plan import Plan, get_link_capacity
from sensing.fixed_point import COMPONENT_BITS
from spikegate.support.bits import BYTE_BITS

# Fitted to routed designs.
_LINK_LUTS = 560
_FRONT_END_LUTS = 1530
_SORTER_ENTRY_LUTS = 48
_CLUTTER_ESTIMATOR_LUTS = 450
_CONTRAST_DETECTOR_LUTS = 700
# Fitted to synthesis of `DecisionRule`, and of the link with and without a `DetectionRecorder`.
_EVENT_LOGIC_LUTS = 210
_EVENT_LOGIC_LUTS_PER_COUNT_BIT = 1.7


def compute_front_end_cycles(network: Network) -> int:
    """Return the front end's cycles for all windows of one sample, if nothing stalls."""
    config = get_front_end_config(network)
    return config.window_count * compute_window_cycles(config, network.layout.rows)


def estimate_front_end_area(network: Network, board: Board) -> Area:
    config = get_front_end_config(network)
    bin_count = config.bin_count
    bin_index_bits = ceil_log2(bin_count)
    lut_count = _FRONT_END_LUTS + _SORTER_ENTRY_LUTS * (config.quartile_position[0] + 2)
    memories = [
        MemoryShape(get_buffer_depth(config) << bin_index_bits, SENSOR_WORD.size),
        MemoryShape(bin_count, SCORE_BITS + bin_index_bits),  # the sort keys of `BinRanker`
    ]
    if config.clamp:  # a `ClutterEstimator` each for the real and the imaginary part
        lut_count += _CLUTTER_ESTIMATOR_LUTS
        memories += [MemoryShape(bin_count, COMPONENT_BITS + config.mean_shift)] * 2
    if config.contrast_factor:  # the score sums of `ActivityDetector`
        lut_count += _CONTRAST_DETECTOR_LUTS
        memories.append(MemoryShape(bin_count, SCORE_BITS + ceil_log2(config.window_count)))
    areas = (memory.estimate_area(board) for memory in memories)
    return Area("front end", lut_count).add_areas(areas)


def estimate_link_area(network: Network, plan: Plan, board: Board) -> Area:
    """Return the area of the link, with a plan's sample buffer or a detector's event logic."""
    lut_count: float = _LINK_LUTS
    if plan.source is not InputSource.SAMPLES and network.about.event_rule:
        count_bits = network.classes * Shape.cast(network.count_range).width
        lut_count += _EVENT_LOGIC_LUTS + _EVENT_LOGIC_LUTS_PER_COUNT_BIT * count_bits
    memories = [MemoryShape(Fifo.compute_depth(get_link_capacity(plan, board)), BYTE_BITS)]
    if plan.row_count > 1:
        beat_count = count_input_beats(network, plan.row_count)
        memories.append(MemoryShape(beat_count, count_beat_bits(network, plan.row_count)))
    areas = (memory.estimate_area(board) for memory in memories)
    return Area(LINK_AREA_NAME, lut_count * get_family(board).cells_per_lut).add_areas(areas)
