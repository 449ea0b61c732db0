"""Converts a continuous stream of windows to overlapping samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from amaranth import Array, Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.cost import MemoryShape
from rtl.lib.fifo import connect_read_stream
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter
from spikegate.support.bits import list_divisors, round_up_to_power_of_two

_MAX_DEPTH = 16_384  # of a block RAM. A deeper memory needs a multiplexer, which misses timing.


@dataclass(frozen=True)
class WindowBufferConfig:
    """The parameters of a `WindowBuffer`, and the memory layout that follows from them."""

    width: int  # bits per beat
    beats_per_window: int
    window_count: int  # per sample
    sample_hop: int  # windows between the starts of consecutive samples

    @property
    def beats_per_sample(self) -> int:
        return self.window_count * self.beats_per_window

    @cached_property
    def beats_per_word(self) -> int:
        """It divides `beats_per_window`, so that no word waits for the next window."""
        options = list_divisors(self.beats_per_window)
        fitting = (count for count in options if self.beats_per_sample <= count * _MAX_DEPTH)
        return next(fitting, options[-1])

    @property
    def words_per_sample(self) -> int:
        return self.beats_per_sample // self.beats_per_word

    @property
    def words_per_hop(self) -> int:
        """The words at the start of a sample that the next sample does not contain."""
        stored_window_count = min(self.sample_hop, self.window_count)
        return stored_window_count * self.beats_per_window // self.beats_per_word

    @property
    def memory(self) -> MemoryShape:
        depth = round_up_to_power_of_two(max(self.words_per_sample, 2))
        return MemoryShape(depth, self.width * self.beats_per_word)


class WindowBuffer(wiring.Component):
    """A ring buffer that receives each window once, and outputs every complete sample.

    Sample n is the `window_count` windows from window `n * sample_hop`. Windows that belong to no
    sample are discarded. A word is freed when the last sample that contains it reads it, so the
    input continues while a sample is output.

    Parameters:
        config: See `WindowBufferConfig`.

    Ports:
        i: In, stream of `width` bits. Consecutive windows.
        o: Out, stream of `width` bits. Consecutive samples.

    Rate: One beat per cycle on each port, and at most one idle output cycle between two samples
        that are both complete.
    Latency: `latency` cycles from a sample's last input beat to its first output beat.
    Stalls: A stall on `o` holds the output. `i.ready` is low while the RAM is full.
    """

    latency = 2 + Ram.latency
    idle_timeout_cycles = latency

    def __init__(self, config: WindowBufferConfig) -> None:
        self.config = config
        beats = stream.Signature(config.width)
        super().__init__({"i": In(beats), "o": Out(beats)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        m.submodules.ram = ram = Ram(config.memory.width, config.memory.depth)
        level = Signal(range(ram.depth + 1))  # the stored words that have not been freed
        m.d.comb += self.i.ready.eq(~level[-1])
        self._add_writer(m, ram)

        read_pointer = Signal(range(ram.depth))
        replaying = Signal()
        connect_read_stream(m, ram, self._add_word_serializer(m), read_pointer, replaying)
        read_enable = replaying & ram.enable
        offset, last_word = add_counter(m, read_enable, config.words_per_sample, "offset")
        in_overlap = Signal()  # the next sample also contains the word at `read_pointer`
        with m.If(~replaying):
            m.d.sync += replaying.eq(level >= config.words_per_sample)
        with m.If(read_enable & last_word):
            overlap_word_count = config.words_per_sample - config.words_per_hop
            m.d.sync += read_pointer.eq(read_pointer + (1 - overlap_word_count) % ram.depth)
            m.d.sync += [replaying.eq(0), in_overlap.eq(0)]
        with m.Elif(read_enable):
            m.d.sync += read_pointer.eq(read_pointer + 1)
            with m.If(offset == config.words_per_hop - 1):
                m.d.sync += in_overlap.eq(1)

        free_word = read_enable & ~in_overlap
        with m.If(ram.write != free_word):
            m.d.sync += level.eq(level + Cat(1, free_word).as_signed())
        return m

    def _add_writer(self, m: Module, ram: Ram) -> None:
        """Pack the beats of `i` into words, and write those that belong to a sample to `ram`."""
        config = self.config
        transfer = self.i.valid & self.i.ready
        _, last_beat = add_counter(m, transfer, config.beats_per_word, "input_beat")
        word_complete = transfer & last_beat
        partial_word = Signal(len(ram.write_data) - config.width, reset_less=True)
        m.d.comb += [
            ram.write_data.eq(Cat(partial_word, self.i.payload)),
            ram.write.eq(word_complete & ~self._add_gap_flag(m, word_complete)),
        ]
        with m.If(transfer):
            m.d.sync += partial_word.eq(ram.write_data[config.width :])
        with m.If(ram.write):
            m.d.sync += ram.write_address.eq(ram.write_address + 1)

    def _add_gap_flag(self, m: Module, word_complete: Value) -> Signal:
        """Return a signal that is high while `i` is between two samples that do not adjoin."""
        config = self.config
        in_gap = Signal()
        if config.sample_hop > config.window_count:
            period = config.sample_hop * config.beats_per_window // config.beats_per_word
            word, last_word = add_counter(m, word_complete, period, "input_word")
            with m.If(word_complete & (last_word | (word == config.words_per_sample - 1))):
                m.d.sync += in_gap.eq(~in_gap)
        return in_gap

    def _add_word_serializer(self, m: Module) -> stream.Interface:
        """Return a stream of words, whose beats drive `o`."""
        config = self.config
        words = stream.Signature(config.memory.width).create()
        transfer = self.o.valid & self.o.ready
        beat, last_beat = add_counter(m, transfer, config.beats_per_word, "output_beat")
        beats = Array(
            words.payload.word_select(index, config.width) for index in range(config.beats_per_word)
        )
        m.d.comb += [
            self.o.valid.eq(words.valid),
            self.o.payload.eq(beats[beat]),
            words.ready.eq(self.o.ready & last_beat),
        ]
        return words
