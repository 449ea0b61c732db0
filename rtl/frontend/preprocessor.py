"""Converts raw packets to the core's input codes."""

from collections.abc import Sequence
from typing import Any

from amaranth import Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.frontend.activity import ActivityDetector
from rtl.frontend.clutter import ClutterEstimator
from rtl.frontend.packet_buffer import SENSOR_WORD, PacketRingBuffer
from rtl.frontend.ranking import BinRanker, compute_search_cycles
from rtl.frontend.sample_flags import SAMPLE_FLAGS, SampleFlagCombiner
from rtl.frontend.scaler import MinMaxScaler
from rtl.frontend.scorer import SWEEP_COUNT, BinScorer
from rtl.lib.stream import add_counter, add_delay
from sensing.fixed_point import MAX_CLUTTER_SHIFT, FrontEndConfig
from spikegate.support.bits import BYTE_BITS

# From a read address of the packet buffer to a scaler's strobe, to its code, and to a score.
_SETUP_CYCLES = PacketRingBuffer.latency + MinMaxScaler.setup_cycles
_SCALE_CYCLES = _SETUP_CYCLES + MinMaxScaler.latency
_SCORE_CYCLES = PacketRingBuffer.latency + BinScorer.latency


def _compute_sweep_gap_cycles(config: FrontEndConfig) -> int:
    return max(BinScorer.sweep_gap_cycles, BinScorer.min_sweep_period - 2 * config.packet_count)


def compute_window_cycles(config: FrontEndConfig, rows: Sequence[int]) -> int:
    """Return the cycles per window of `Preprocessor(config, rows)` without stalls."""
    sweep_cycles = 2 * config.packet_count + _compute_sweep_gap_cycles(config)
    scoring_cycles = config.bin_count * SWEEP_COUNT * sweep_cycles + _SCORE_CYCLES
    ranking_cycles = (max(rows) + 1) * (compute_search_cycles(config.bin_count) + 1)
    scaling_cycles = len(rows) * config.packet_count * (_SETUP_CYCLES + _SCALE_CYCLES + 2)
    return scoring_cycles + ranking_cycles + scaling_cycles + 4


class Preprocessor(wiring.Component):
    """Scores the range bins of each window, ranks them, and scales the selected rows to codes.

    Parameters:
        config: The preprocessing parameters.
        rows: Ranks of the bins that the network reads, where 0 is the highest score.

    Ports:
        i: In, stream of `SENSOR_WORD`: each packet's words in bin order.
        o: Out, stream of 16 bits: the real and the imaginary code, by window, row and packet.
            Each window is sent once, even if samples overlap.
        flags: Out, stream of `SAMPLE_FLAGS`, one beat per sample.

    Rate: One window per `compute_window_cycles(config, rows)` cycles.
    Latency: About the same, from the last word of a window to its last code.
    Stalls: Packets are accepted while a window is processed. A stall of `o`, or of `flags` until
        the end of the next sample, stalls `i` once the packet buffer is full.
    """

    def __init__(self, config: FrontEndConfig, rows: Sequence[int]) -> None:
        self.config = config
        self.rows = rows
        super().__init__(
            {
                "i": In(stream.Signature(SENSOR_WORD)),
                "o": Out(stream.Signature(2 * BYTE_BITS)),
                "flags": Out(stream.Signature(SAMPLE_FLAGS)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        m.submodules.packet_buffer = buffer = PacketRingBuffer(config)
        m.submodules.scorer = scorer = BinScorer(config)
        m.submodules.activity = activity = ActivityDetector(config)
        m.submodules.ranker = ranker = BinRanker(config.bin_count)
        m.submodules.flags = combiner = SampleFlagCombiner(config.window_count, config.sample_hop)
        wiring.connect(m, wiring.flipped(self.i), buffer.i)
        wiring.connect(m, combiner.o, wiring.flipped(self.flags))
        wiring.connect(m, scorer.o, activity.i)
        m.d.comb += [ranker.i.valid.eq(scorer.o.valid), ranker.i.payload.eq(scorer.o.payload)]

        sweep_read = Signal()
        sweep_done = Signal()
        measure = Signal()
        scale = Signal()
        transfer = self.o.valid & self.o.ready
        next_packet = sweep_read | measure | transfer
        packet, last_packet = add_counter(m, next_packet, config.packet_count, "packet")
        sweep, last_sweep = add_counter(m, sweep_done, SWEEP_COUNT, "sweep")
        sweep_bin, last_bin = add_counter(m, sweep_done & last_sweep, config.bin_count, "bin")
        skip_row = Signal()  # the network does not read the row of this rank
        next_rank = transfer & last_packet | skip_row
        rank, last_row = add_counter(m, next_rank, max(self.rows) + 1, "rank")
        scoring = Signal()
        window_done = combiner.i.valid & combiner.i.ready
        sweep_gap_cycles = _compute_sweep_gap_cycles(config)
        timer = Signal(range(max(_SCORE_CYCLES, _SCALE_CYCLES, sweep_gap_cycles) + 1))
        m.d.sync += timer.eq(timer + 1)

        def transition_after(cycle_count: int, next_state: str) -> Value:
            """Enter `next_state` after `cycle_count` cycles. Return a strobe of the last one."""
            with m.If(timer == cycle_count - 1):
                m.d.sync += timer.eq(0)
                m.next = next_state
            return timer == cycle_count - 1

        with m.FSM():
            with m.State("idle"):
                m.d.sync += [timer.eq(0), scoring.eq(1)]
                with m.If(buffer.window_valid):
                    m.next = "sweep_address"
            with m.State("sweep_address"):
                m.next = "sweep_read"
            with m.State("sweep_read"):
                m.d.comb += sweep_read.eq(1)
                m.d.sync += timer.eq(0)
                m.next = "sweep_address"
                with m.If(last_packet):
                    m.next = "sweep_gap"
            with m.State("sweep_gap"):
                m.d.comb += sweep_done.eq(transition_after(sweep_gap_cycles, "sweep_address"))
                with m.If(sweep_done & last_sweep & last_bin):
                    m.next = "wait_score"
            with m.State("wait_score"):
                m.d.sync += scoring.eq(0)
                transition_after(_SCORE_CYCLES, "start_search")
            with m.State("start_search"):
                m.d.comb += ranker.search.eq(1)
                m.next = "wait_search"
            with m.State("wait_search"), m.If(ranker.done):
                m.next = "select_row"
            with m.State("select_row"):
                m.d.sync += timer.eq(0)
                m.d.comb += skip_row.eq(~rank.matches(*self.rows))
                m.next = "measure"
                with m.If(skip_row):
                    m.next = "start_search"
            with m.State("measure"):
                m.d.comb += measure.eq(transition_after(_SETUP_CYCLES + 1, "measure"))
                with m.If(measure & last_packet):
                    m.next = "scale"
            with m.State("scale"):
                m.d.comb += scale.eq(timer == _SETUP_CYCLES)
                transition_after(_SCALE_CYCLES, "output")
            with m.State("output"):
                m.d.comb += self.o.valid.eq(1)
                m.d.sync += timer.eq(0)
                with m.If(transfer):
                    m.next = "scale"
                with m.If(transfer & last_packet):
                    m.next = "start_search"
                with m.If(transfer & last_packet & last_row):
                    m.next = "end_window"
            with m.State("end_window"):
                m.d.comb += combiner.i.valid.eq(1)
                m.d.sync += timer.eq(0)
                with m.If(combiner.i.ready):
                    m.next = "advance"
            with m.State("advance"):  # until `buffer.window_valid` refers to the next window
                transition_after(2, "idle")

        m.d.comb += [buffer.packet.eq(packet), buffer.advance.eq(window_done)]
        with m.If(scoring):
            m.d.sync += buffer.bin.eq(sweep_bin)
        with m.Else():
            m.d.sync += buffer.bin.eq(ranker.bin)

        # The peak test applies to each window, but the contrast test only to a whole sample.
        test_done = Const(1) if config.contrast_factor is None else combiner.last_window
        first_window = Signal(init=1)
        m.d.comb += [
            activity.first_window.eq(first_window),
            activity.clear.eq(window_done & test_done),
            combiner.i.payload.idle.eq(activity.idle | ~test_done),
        ]
        with m.If(scorer.i.valid & buffer.word.gap):
            m.d.sync += combiner.i.payload.gap.eq(1)
        with m.If(window_done):
            m.d.sync += [combiner.i.payload.gap.eq(0), first_window.eq(test_done)]

        def align_with_read_data(value: Value) -> Value:
            return add_delay(m, value, PacketRingBuffer.latency)

        beat = scorer.i.payload
        m.d.comb += [
            scorer.i.valid.eq(align_with_read_data(sweep_read)),
            beat.parts.eq(buffer.word.parts),
            beat.sweep.eq(align_with_read_data(sweep)),
            beat.first.eq(align_with_read_data(packet == 0)),
            beat.last.eq(align_with_read_data(last_packet)),
        ]

        clutter_shift = _build_clutter_shift(m, window_done)
        clutter_valid = align_with_read_data(
            sweep_read & (sweep == 0) & ~packet[config.mean_shift :].any()
        )
        for index, component in enumerate(buffer.word.parts):
            m.submodules[f"scaler{index}"] = scaler = MinMaxScaler(config.clamp)
            m.d.comb += [
                scaler.value.eq(component),
                scaler.first.eq(beat.first),
                scaler.measure.eq(measure),
                scaler.scale.eq(scale),
                self.o.payload.word_select(index, BYTE_BITS).eq(scaler.code),
            ]
            if config.clamp is not None:  # without a clamp, min-max scaling cancels the clutter
                m.submodules[f"clutter{index}"] = clutter = ClutterEstimator(config)
                m.d.comb += [
                    clutter.i.valid.eq(clutter_valid),
                    clutter.i.payload.eq(component),
                    clutter.bin.eq(buffer.bin),
                    clutter.shift.eq(clutter_shift),
                    clutter.update.eq(sweep_done & (sweep == 0)),
                    scaler.mean.eq(clutter.mean),
                ]
        return m


def _build_clutter_shift(m: Module, window_done: Value) -> Signal:
    """Return floor(log2) of the window number, counted from 1, up to `MAX_CLUTTER_SHIFT`."""
    window_number = Signal(MAX_CLUTTER_SHIFT + 1, init=1)
    clutter_shift = Signal(range(MAX_CLUTTER_SHIFT + 1))
    with m.If(window_done & ~window_number[-1]):
        m.d.sync += window_number.eq(window_number + 1)
    for bit_index in range(len(window_number)):
        with m.If(window_number[bit_index]):
            m.d.sync += clutter_shift.eq(bit_index)
    return clutter_shift
