"""The Amaranth platform that builds memories and clock gates from a library's cells."""

from collections.abc import Mapping
from dataclasses import dataclass

from amaranth import Array, Cat, ClockSignal, Const, Instance, Module, Signal, Value

from rtl.backends.asic.cell import Cell
from rtl.backends.asic.library import Library
from rtl.lib.ram import Ram

# Adders between two registers of a convolution. Flip-flops take most of the energy.
ADDERS_PER_STAGE = 3
_FLIP_FLOP_AREAS_PER_BIT = 1.4  # of a RAM built from standard cells
_TIED_HIGH_PINS = ("A_DLY", "B_DLY", "A_BM")


@dataclass(frozen=True)
class StandardCellPlatform:
    library: Library

    def add_clock_gate(self, m: Module, enable: Value) -> Signal:
        """Add a clock gate to `m`. Return its output, which pulses while `enable` is high."""
        cell = self.library.clock_gate
        pins = cell.clock_gate_pins
        assert pins
        clock = Signal(name="gated")
        inputs = {pins.clock: ClockSignal(), pins.enable: enable}
        m.submodules.gate = _create_instance(cell, inputs, {pins.output: clock})
        return clock

    def add_memory(self, m: Module, ram: Ram, read_enable: Value) -> Value | None:
        """Implement `ram` in `m`, and return its read data, valid one cycle after `read_enable`.

        A ROM becomes constant logic, and a RAM becomes SRAM macros. If flip-flops would be smaller
        than macros, nothing is added and the result is None.
        """
        width = len(Value.cast(ram.data))
        if ram.words is not None:
            address = Signal.like(ram.address, name="row", reset_less=True)
            with m.If(read_enable):
                m.d.sync += address.eq(ram.address)
            return Value.cast(Array(Const(word, width) for word in ram.words)[address])

        def compute_area(macro: Cell) -> float:
            assert macro.memory
            bank_count = -(-ram.depth >> macro.memory.address_bits)
            return macro.area * bank_count * -(-width // macro.memory.word_bits)

        macro = min(self.library.macros, key=compute_area, default=None)
        standard_cell_area = (
            _FLIP_FLOP_AREAS_PER_BIT * self.library.flip_flop.area * ram.depth * width
        )
        if macro and compute_area(macro) < standard_cell_area:
            return _add_macro_banks(m, ram, read_enable, macro)
        return None


def _add_macro_banks(m: Module, ram: Ram, read_enable: Value, macro: Cell) -> Value:
    """Implement `ram` as instances of `macro`, and return its read data.

    Port A writes and port B reads. Only the addressed bank is enabled.
    """
    assert macro.memory
    address_bits, word_bits = macro.memory
    write_data = Value.cast(ram.write_data)
    banks = []
    for bank in range(-(-ram.depth >> address_bits)):
        write = ram.write & (ram.write_address >> address_bits == bank)
        read = read_enable & (ram.address >> address_bits == bank)
        words = []
        for start in range(0, len(write_data), word_bits):
            inputs = {
                **dict.fromkeys(("A_CLK", "B_CLK"), ClockSignal()),
                **dict.fromkeys(("A_MEN", "A_WEN"), write),
                **dict.fromkeys(("B_MEN", "B_REN"), read),
                **dict.fromkeys(_TIED_HIGH_PINS, Const(-1)),
                "A_ADDR": ram.write_address,
                "A_DIN": write_data[start:],
                "B_ADDR": ram.address,
            }
            words.append(Signal(word_bits, name="word"))
            m.submodules[f"bank{bank}_bit{start}"] = _create_instance(
                macro, inputs, {"B_DOUT": words[-1]}
            )
        banks.append(Cat(words))
    read_bank = Signal(range(len(banks)), name="bank", reset_less=True)
    with m.If(read_enable):
        m.d.sync += read_bank.eq(ram.address >> address_bits)
    return Value.cast(Array(banks)[read_bank])


def _create_instance(
    cell: Cell, inputs: Mapping[str, Value], outputs: Mapping[str, Value]
) -> Instance:
    """Return an instance of `cell`, with the pins that `inputs` omits tied low."""
    output_names = {name.partition("[")[0] for name, pin in cell.pins.items() if pin.is_output}
    return Instance(
        cell.name,
        *(
            ("i", port, (inputs.get(port, Const(0)) | Const(0, width))[:width])
            for port, width in cell.port_widths.items()
            if port not in output_names
        ),
        *(("o", port, value) for port, value in outputs.items()),
    )
