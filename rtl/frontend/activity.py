"""Detects whether a sample contains activity."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from rtl.frontend.scorer import SCORE_BITS
from rtl.lib.pipeline import Datapath, make_term
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, add_delay, make_always_ready_stream
from sensing.fixed_point import CONTRAST_SHIFT, FrontEndConfig


class ActivityDetector(wiring.Component):
    """Flags a sample as idle if its scores fail the peak test or the contrast test.

    Parameters:
        config: `peak` and `contrast` are the thresholds; None disables a test.

    Ports:
        i: In, always-ready stream of `SCORE_BITS` bits: each window's scores in bin order. The
            payload must be stable for 3 cycles from `valid`.
        first_window: In, 1 bit. High during the first window of a sample. It must change at
            least 1 cycle before a score.
        clear: In, 1 bit. Starts a new sample.
        idle: Out, 1 bit. The result for all scores since `clear`.

    Rate: At most one score per 6 cycles.
    Latency: At most 16 cycles from the last score.
    Stalls: None.
    """

    def __init__(self, config: FrontEndConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(make_always_ready_stream(SCORE_BITS)),
                "first_window": In(1),
                "clear": In(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.datapath = datapath = Datapath(inputs_stable=True)
        has_peak = Signal(init=self.config.peak_threshold is None)
        if self.config.peak_threshold is not None:
            above_peak = datapath.add_register(self.i.payload > self.config.peak_threshold)
            peak_detected = add_delay(m, self.i.valid, 1) & above_peak
            m.d.sync += has_peak.eq(~self.clear & (has_peak | peak_detected))
        m.d.sync += self.idle.eq(~(has_peak & self._build_contrast_test(m, datapath)))
        return m

    def _build_contrast_test(self, m: Module, datapath: Datapath) -> Value:
        """Return whether the largest sum of one bin, times `contrast`, exceeds the total."""
        config = self.config
        if config.contrast_factor is None:
            return Const(1)
        bin_sum_range = range(config.window_count << SCORE_BITS)
        m.submodules.bin_sums = bin_sums = Ram(bin_sum_range, config.bin_count)
        max_bin_sum = Signal(bin_sum_range)
        total = Signal(range(config.bin_count * config.window_count << SCORE_BITS))
        address, _ = add_counter(m, bin_sums.write, config.bin_count, "bin")
        previous_sum = datapath.add_register(Mux(self.first_window, 0, bin_sums.data))
        next_sum = datapath.add_register(previous_sum + self.i.payload, bin_sum_range)
        m.d.comb += [
            bin_sums.address.eq(address),
            bin_sums.write_address.eq(address),
            bin_sums.write_data.eq(next_sum),
            bin_sums.write.eq(add_delay(m, self.i.valid, 2)),
        ]
        with m.If(self.i.valid):
            m.d.sync += total.eq(total + self.i.payload)
        with m.If(bin_sums.write & datapath.add_register(bin_sums.write_data > max_bin_sum)):
            m.d.sync += max_bin_sum.eq(bin_sums.write_data)
        with m.If(self.clear):
            m.d.sync += [max_bin_sum.eq(0), total.eq(0)]
        product = datapath.build_adder_tree(
            make_term(max_bin_sum, bin_sum_range).multiply_constant(config.contrast_factor)
        )
        return datapath.add_register(
            datapath.add_register(product.scaled_value) > total.shift_left(CONTRAST_SHIFT)
        )
