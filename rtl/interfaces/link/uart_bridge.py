"""The design of a board, except for its clock generation and I/O buffers."""

from dataclasses import dataclass
from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from quant.ir.network import Network
from rtl.core import CoreVerilog
from rtl.interfaces.link.endpoint import LinkEndpoint
from rtl.lib import uart


@dataclass(frozen=True)
class LinkSettings:
    cycles_per_bit: int  # of the UART
    capacity: int  # of the receive buffer in bytes, one less than a power of two


class UartBridge(wiring.Component):
    """A `LinkEndpoint`, available as `link`, connected to a UART.

    Parameters:
        network: The network that `core` implements.
        core: The generated Verilog to instantiate.
        settings: The UART's bit period and the size of the receive buffer.

    Ports:
        rx (in, 1): Serial input, 8N1. It may be asynchronous.
        tx (out, 1): Serial output, 8N1.

    Rate: One byte per 10 bit periods in each direction.
    Latency: The transfer time of a sample and its result, plus the latency of the core.
    Stalls: There are no flow-control pins; the host must stay within its credit.
    """

    def __init__(self, network: Network, core: CoreVerilog, settings: LinkSettings) -> None:
        self.link = LinkEndpoint(network, core, settings.capacity)
        self.cycles_per_bit = settings.cycles_per_bit
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.uart_rx = uart_rx = uart.UartReceiver(self.cycles_per_bit)
        m.submodules.link = self.link
        m.submodules.uart_tx = uart_tx = uart.UartTransmitter(self.cycles_per_bit)
        wiring.connect(m, uart_rx.o, self.link.i)
        wiring.connect(m, self.link.o, uart_tx.i)
        m.d.comb += [uart_rx.pin.eq(self.rx), self.tx.eq(uart_tx.pin)]
        return m
