"""The top level of an FPGA design: PLL, reset synchroniser, I/O buffers and pin constraints."""

from dataclasses import dataclass
from typing import Any

from amaranth import Cat, ClockDomain, Elaboratable, Module, Signal
from amaranth.build import Attrs, Pins, Resource
from amaranth.lib import cdc, io

from boards.catalog import Board
from boards.protocol import InputSource
from quant.ir.network import Network
from rtl.core import CoreVerilog
from rtl.families import get_family
from rtl.families.family import Pll
from rtl.families.pll import compute_clock_settings
from rtl.frontend import spi
from rtl.interfaces.link.uart_bridge import LinkSettings, UartBridge
from rtl.lib.ram import remove_initial_contents
from rtl.lib.verilog import use_builtin_yosys
from rtl.plan import get_link_capacity


@dataclass(frozen=True)
class Design:
    """The inputs of synthesis and place-and-route."""

    verilog: str  # the board's module, `top`, followed by the core's Verilog unchanged
    constraints: str
    pll: Pll
    package: str
    speed_grade: str | None


def generate_design(
    network: Network, core: CoreVerilog, board: Board, mhz: float, link: LinkSettings | None = None
) -> Design:
    """Return `core` with its link and top level for `board`, clocked at `mhz`.

    `link` overrides the UART divider and the buffer size that follow from `mhz` and `board`.
    """
    clock = compute_clock_settings(board, mhz)
    platform = board.create_platform()
    if board.held_high:
        pins = Pins(" ".join(board.held_high), dir="o")
        platform.add_resources([Resource("high", 0, pins, Attrs(IO_TYPE="LVCMOS33"))])
    if core.plan.source is InputSource.SPI:
        pins = Pins(" ".join(board.spi_pins), dir="i")
        platform.add_resources(
            [Resource("sensor", 0, pins, Attrs(IO_TYPE="LVCMOS33", PULLMODE="UP"))]
        )
    link = link or LinkSettings(clock.cycles_per_bit, get_link_capacity(core.plan, board))
    top = _BoardTop(UartBridge(network, core, link), board, clock.pll)
    with use_builtin_yosys():
        files = platform.prepare(top, name="top", debug_verilog=True, emit_src=False).files
    verilog = remove_initial_contents(files["top.debug.v"]) + "\n" + core.text
    constraints = files[get_family(board).constraints_name]
    return Design(
        verilog, constraints, clock.pll, platform.package, getattr(platform, "speed", None)
    )


class _BoardTop(Elaboratable):
    """Connects a UART bridge to the pins of a board.

    Parameters:
        bridge: the UART, the link and the core.
        board: selects the family's PLL and the pins to hold high.
        pll: the configuration of the PLL that clocks the `sync` domain.

    Ports, all requested from the platform:
        oscillator (in, 1); `uart` RX (in, 1) and TX (out, 1); each `led` that the board has
        (out, 1); `sensor` (in, 3: SCK, COPI, CS) with an SPI source; `high` (out, 1 per pin).

    The buffers are combinational, so rate, latency and stall behaviour are those of `bridge`.
    `sync` is held in reset until two cycles after the PLL locks.
    """

    def __init__(self, bridge: UartBridge, board: Board, pll: Pll) -> None:
        self.bridge = bridge
        self.board = board
        self.pll = pll

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.bridge = bridge = self.bridge

        def add_buffer(direction: str, port: Any) -> io.Buffer:
            m.submodules += (buffer := io.Buffer(direction, port))
            return buffer

        m.domains.sync = sync = ClockDomain()
        locked = Signal()
        oscillator = platform.request(platform.default_clk, dir="-")
        get_family(self.board).add_pll(m, oscillator, self.pll, sync.clk, locked)
        m.submodules.reset = cdc.FFSynchronizer(~locked, sync.rst, init=1)

        serial = platform.request("uart", dir="-")
        m.d.comb += [
            bridge.rx.eq(add_buffer("i", serial.rx).i),
            add_buffer("o", serial.tx).o.eq(bridge.tx),
        ]
        for index, led in enumerate(bridge.link.leds):
            if ("led", index) in platform.resources:
                m.d.comb += add_buffer("o", platform.request("led", index, dir="-")).o.eq(led)
        if ("sensor", 0) in platform.resources:
            spi_inputs = add_buffer("i", platform.request("sensor", dir="-")).i
            m.d.comb += Cat(getattr(bridge.link, name) for name in spi.PINS).eq(spi_inputs)
        if self.board.held_high:
            m.d.comb += add_buffer("o", platform.request("high", dir="-")).o.eq(-1)
        return m
