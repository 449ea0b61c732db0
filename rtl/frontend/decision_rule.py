"""The decision rule of an event detector, which `quant.events.EventDecoder` specifies."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.event_rule import EventRule
from quant.ir.layers import Readout
from rtl.frontend.sample_flags import SAMPLE_FLAGS, add_sliding_or
from rtl.layers.readout import make_result_shape
from rtl.lib.stream import add_delay

_QUALIFICATION_CYCLES = 3  # to select the highest count, subtract, and compare
_CANDIDATE_FIELDS = ("counts", "winner", "undecided")


def make_decision_shape(class_count: int, count_range: range) -> data.StructLayout:
    """Return a result with its `SAMPLE_FLAGS`, and a `detection` that is valid if `detected`."""
    return data.StructLayout(
        {
            **make_result_shape(class_count, count_range, *SAMPLE_FLAGS.members).members,
            "detected": 1,
            "detection": make_result_shape(class_count, count_range, "gap"),
        }
    )


class DecisionRule(wiring.Component):
    """Passes each result through, and adds the event that it completes.

    It reads a result from `i` without copying it, so it stores only the candidate.

    Parameters:
        rule: The parameters of the rule.
        class_count: Number of classes.
        count_range: Range of one class's count.
        readout: With `Readout.SPIKE_COUNT`, a result without a spike has no class.

    Ports:
        i: In, stream of `make_result_shape(class_count, count_range, *SAMPLE_FLAGS.members)`.
        o: Out, stream of `make_decision_shape(class_count, count_range)`.

    Rate: One result per `latency` + 1 cycles.
    Latency: `latency` cycles.
    Stalls: `i` is accepted in the same cycle as `o`.
    """

    latency = _QUALIFICATION_CYCLES + 3

    def __init__(
        self, rule: EventRule, class_count: int, count_range: range, readout: Readout
    ) -> None:
        self.rule = rule
        self.count_range = count_range
        self.readout = readout
        result_shape = make_result_shape(class_count, count_range, *SAMPLE_FLAGS.members)
        super().__init__(
            {
                "i": In(stream.Signature(result_shape)),
                "o": Out(stream.Signature(make_decision_shape(class_count, count_range))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rule = self.rule
        result = self.i.payload
        output = self.o.payload
        transfer = self.o.valid & self.o.ready
        busy = Signal()
        m.d.sync += busy.eq(self.i.valid & ~transfer)
        update_run = add_delay(m, self.i.valid & ~busy, _QUALIFICATION_CYCLES)
        update_candidate = add_delay(m, update_run, 1)
        decide = add_delay(m, update_candidate, 1)

        margin, qualifies = self._build_qualification(m)
        run_class = Signal.like(result.winner)
        run_length = Signal(range(rule.min_run_length + 1))
        run_complete = run_length == rule.min_run_length
        run_reported = Signal()
        with m.If(update_run):
            m.d.sync += run_class.eq(result.winner)
            with m.If(~qualifies | (result.winner != run_class)):
                m.d.sync += [run_length.eq(qualifies), run_reported.eq(0)]
            with m.Elif(~run_complete):
                m.d.sync += run_length.eq(run_length + 1)

        # The samples until the candidate is an event or, without one, until the refractory
        # period ends.
        timer = Signal(range(max(rule.lookahead, rule.refractory_length) + 1))
        has_candidate = Signal()
        candidate = output.detection
        candidate_margin = Signal.like(margin)
        is_higher = Signal(reset_less=True)
        can_replace = Signal(reset_less=True)
        m.d.sync += is_higher.eq(margin > candidate_margin)
        m.d.sync += can_replace.eq(Mux(has_candidate, is_higher, timer == 0))
        with m.If(update_candidate & run_complete & ~run_reported & can_replace):
            m.d.sync += [candidate[name].eq(result[name]) for name in _CANDIDATE_FIELDS]
            m.d.sync += [candidate_margin.eq(margin), has_candidate.eq(1), timer.eq(rule.lookahead)]
        with m.Elif(update_candidate & (timer != 0)):
            m.d.sync += timer.eq(timer - 1)

        spans_gap = add_sliding_or(m, decide, result.gap, rule.span, "gap")
        is_event = has_candidate & (timer == 0)
        with m.If(decide):
            m.d.sync += [output.detected.eq(is_event), candidate.gap.eq(spans_gap)]
            m.d.sync += self.o.valid.eq(1)
        with m.If(decide & is_event):
            m.d.sync += [has_candidate.eq(0), timer.eq(rule.refractory_length)]
            m.d.sync += run_reported.eq(qualifies)
        with m.If(transfer):
            m.d.sync += self.o.valid.eq(0)
        m.d.comb += [output[name].eq(result[name]) for name in result.shape().members]
        m.d.comb += self.i.ready.eq(transfer)
        return m

    def _build_qualification(self, m: Module) -> tuple[Signal, Signal]:
        """Return the margin of `i`, after 2 cycles, and whether it qualifies, after 3."""
        rule = self.rule
        result = self.i.payload
        highest_count = Signal(self.count_range, reset_less=True)
        m.d.sync += highest_count.eq(Array(result.counts)[result.winner])
        conditions: list[Value] = [~result.idle]
        if self.readout is Readout.SPIKE_COUNT:
            conditions.append(highest_count != 0)
        if rule.background_class is None:
            margin = Signal(self.count_range, reset_less=True)
            m.d.sync += margin.eq(highest_count)
        else:
            margin = Signal(range(len(self.count_range)), reset_less=True)
            m.d.sync += margin.eq(highest_count - result.counts[rule.background_class])
            conditions.append(result.winner != rule.background_class)
        qualifies = Signal(reset_less=True)
        m.d.sync += qualifies.eq(Cat(*conditions, margin >= rule.min_margin).all())
        return margin, qualifies
