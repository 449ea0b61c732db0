"""Pipelined shift-and-add arithmetic in which every width is derived from a value range."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Shape, Signal, Value

from rtl.lib.cse import encode_signed_digits

_COMPARATOR_SLICE_BITS = 4


@dataclass(frozen=True, eq=False)
class _Input:
    """An independent input of a datapath, with inclusive bounds. It is hashed by identity."""

    minimum: int
    maximum: int


@dataclass(frozen=True, eq=False)
class Term:
    """The number `sign * (value << shift)`, which is valid in cycle `cycle` of the pipeline.

    `coefficients` expresses `value` as a linear combination of the datapath's inputs. The range is
    derived from it, so `(x << 3) - x` is known to be 7x and gets the minimum width.
    """

    value: Value
    coefficients: dict[_Input, int]
    cycle: int
    shift: int = 0
    sign: int = 1
    logic_depth: int = 0  # adders or lookup tables since the last register

    def shift_left(self, shift: int, sign: int = 1) -> Term:
        """Return this term times `sign << shift`, which needs no logic."""
        return replace(self, shift=self.shift + shift, sign=self.sign * sign)

    def multiply_constant(self, factor: int) -> list[Term]:
        """Return the terms whose sum is this term times `factor`."""
        return [self.shift_left(*digit) for digit in encode_signed_digits(factor)]

    @property
    def value_range(self) -> range:
        """The range of `value`, before `shift` and `sign` are applied."""
        bounds = [
            (source.minimum * coefficient, source.maximum * coefficient)
            for source, coefficient in self.coefficients.items()
        ]
        return range(sum(map(min, bounds)), sum(map(max, bounds)) + 1)

    @property
    def scaled_value(self) -> Value:
        """`value` with `shift` and `sign` applied."""
        shifted = self.value.shift_left(self.shift)
        return shifted if self.sign > 0 else -shifted

    def is_greater_than(self, constant: int) -> Value:
        """Return `number > constant`, without shifting or negating `value` in logic."""
        if self.sign > 0:
            return _build_comparator(self.value, constant >> self.shift)
        return ~_build_comparator(self.value, -(constant >> self.shift) - 1)


def make_term(value: Value, value_range: range, cycle: int = 0) -> Term:
    """Return a datapath input that is within `value_range` and valid in cycle `cycle`."""
    return Term(value, {_Input(value_range[0], value_range[-1]): 1}, cycle)


def make_constant(value: int) -> Term:
    return make_term(Const(value), range(value, value + 1))


class Datapath(Elaboratable):
    """Builds a pipeline whose registers load in every cycle and have no reset.

    Parameters:
        held: The inputs are stable until the result is used, so no delay registers are needed.
        chain: Number of adders per pipeline stage.

    Ports: None; the methods take and return values. The caller delays its valid flags separately.
    Rate: One operation per cycle, or one per latency if `inputs_stable`.
    Latency: The `cycle` of the resulting term.
    Stalls: None.
    """

    def __init__(self, *, inputs_stable: bool = False, adders_per_stage: int = 1) -> None:
        self._inputs_stable = inputs_stable
        self._adders_per_stage = adders_per_stage
        self._wires: list[tuple[Signal, Value]] = []
        self._registers: list[tuple[Signal, Value]] = []
        # Keyed by `id`, since values are not hashable. Each entry keeps its value alive.
        self._delay_registers: dict[int, tuple[Value, Signal]] = {}

    def add_register(self, value: Value, shape: Shape | range | None = None) -> Signal:
        """Return `value` one cycle later, in a new register of `shape` (default: its own)."""
        register = Signal(value.shape() if shape is None else shape, reset_less=True, name="stage")
        self._registers.append((register, value))
        return register

    def delay_value(self, value: Value, cycle_count: int) -> Value:
        """Return `value` delayed by `cycle_count` cycles, in registers shared by all callers."""
        assert cycle_count >= 0, f"{cycle_count=} must not be negative"
        if self._inputs_stable or isinstance(value, Const):
            return value
        for _ in range(cycle_count):
            if id(value) not in self._delay_registers:
                self._delay_registers[id(value)] = (value, self.add_register(value))
            value = self._delay_registers[id(value)][1]
        return value

    def align_term(self, term: Term, time: int) -> Term:
        """Return `term` delayed to cycle `cycle`."""
        if time == term.cycle:
            return term
        value = self.delay_value(term.value, time - term.cycle)
        return replace(term, value=value, cycle=time, logic_depth=0)

    def end_stage(self, term: Term) -> Term:
        """Return the output `term` of an adder or lookup table, registered if its stage is full."""
        if term.logic_depth + 1 == self._adders_per_stage:
            register = self.add_register(term.value, term.value_range)
            return replace(term, value=register, cycle=term.cycle + 1, logic_depth=0)
        wire = Signal(term.value_range, name="sum")
        self._wires.append((wire, term.value))
        return replace(term, value=wire, logic_depth=term.logic_depth + 1)

    def add_terms(self, first: Term, second: Term) -> Term:
        """Return the sum of `first` and `second`, using one adder."""
        time = max(first.cycle, second.cycle)
        aligned = (self.align_term(first, time), self.align_term(second, time))
        low, high = sorted(aligned, key=lambda term: term.shift)
        offset = high.shift - low.shift
        sign = high.sign * low.sign
        coefficients = dict(low.coefficients)
        for source, coefficient in high.coefficients.items():
            coefficients[source] = coefficients.get(source, 0) + sign * (coefficient << offset)
        # The `offset` least significant bits of `low` bypass the adder.
        lower_bits = (low.value | Const(0, offset))[:offset]
        upper_bits = low.value.shift_right(offset)
        upper_sum = upper_bits + high.value if sign > 0 else upper_bits - high.value
        value = Cat(lower_bits, upper_sum)
        if upper_sum.shape().signed:
            value = value.as_signed()
        logic_depth = max(low.logic_depth, high.logic_depth)
        return self.end_stage(Term(value, coefficients, time, low.shift, low.sign, logic_depth))

    def build_adder_tree(self, terms: Iterable[Term]) -> Term:
        """Return the sum of `terms`, adding the earliest first and then those of similar size."""
        pending = list(terms) or [make_constant(0)]
        while len(pending) > 1:
            pending.sort(
                key=lambda term: (term.cycle, term.logic_depth, term.shift + len(term.value))
            )
            pending = [*pending[2:], self.add_terms(*pending[:2])]
        return pending[0]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.sync += [register.eq(value) for register, value in self._registers]
        m.d.comb += [wire.eq(value) for wire, value in self._wires]
        return m


def _build_comparator(value: Value, constant: int) -> Value:
    """Return `value > constant`, compared by slice, which takes a third of a carry chain's LUTs."""
    if value.shape().signed:  # convert both to offset binary
        constant += 1 << len(value) - 1
        value = Cat(value[:-1], ~value[-1])
    if not 0 <= constant < (1 << len(value)) - 1:
        return Const(constant < 0, 1)
    greater = Const(0, 1)
    for start in range(0, len(value), _COMPARATOR_SLICE_BITS):
        value_slice = value[start : start + _COMPARATOR_SLICE_BITS]
        constant_slice = (constant >> start) % 2**_COMPARATOR_SLICE_BITS
        greater = (value_slice > constant_slice) | (value_slice == constant_slice) & greater
    return greater
