"""Mutation check of the co-simulation tests: `python -m sim.tests.mutation`, from a checkout.

A classic fault is an edit to the generator's source, on which pytest then runs. The other faults
are inserted by Yosys into the Verilog of some random networks of cores/test_core.py, and
`check_random_network` must detect each of them.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import typer

from rtl.backends.yosys import find_tool, run_tool
from rtl.core import generate_core
from rtl.layers import lif
from rtl.lib import window
from rtl.unrolled import neurons, synapses
from sim.scoreboard import MismatchError
from sim.tests.cores import test_core
from sim.tests.formal.prover import mutate_source
from sim.verilator.simulator import SimulationError

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class ClassicFault:
    """Replaces the expression or statement `original` in `module`; see `mutate_source`."""

    module: ModuleType
    original: str
    replacement: str

    @property
    def relative_path(self):
        return get_relative_path(self.module)

    def generate_source(self):
        source = (ROOT / self.relative_path).read_text()
        return mutate_source(source, self.original, self.replacement)


CLASSIC_FAULTS = {
    ">= instead of >": ClassicFault(
        lif,
        "spike = datapath.add_register(membrane > align_value(threshold, time + 1))",
        "spike = datapath.add_register(membrane >= align_value(threshold, time + 1))",
    ),
    "reset one step early": ClassicFault(lif, "layer.reset_delay", "False"),
    "accumulator one bit too narrow": ClassicFault(
        synapses,
        "accumulator = Signal(self._sum_range, reset_less=True)",
        "accumulator = Signal("
        "range(self._sum_range.start // 2, self._sum_range.stop // 2), reset_less=True)",
    ),
    "no zero padding between rows": ClassicFault(window, "Mux(outside_row, 0, tap)", "tap"),
    "state retained between samples": ClassicFault(
        neurons, "first_step.eq(last_step)", "first_step.eq(0)"
    ),
}
# Two networks of the paper's form, and one with recurrence and synaptic currents.
NETWORK_SEEDS = (6, 12, 39)
MIN_DETECTION_RATE = 0.95
PROOF_TIMEOUT_SECONDS = 60

MUTATE_SCRIPT = """\
read_verilog core.v
hierarchy -top {name}; proc; flatten; opt -full; wreduce; opt -full -purge; memory_collect
rename {name} mutants
mutate -list {fault_count} -seed {seed} -ctrl fault 16 1 -o faults.ys
script faults.ys
opt_clean -purge; write_verilog -noattr mutants.v
setattr -unset init
memory_map; techmap; dffunmap; aigmap; setundef -zero -undriven; opt_clean -purge
write_rtlil mutants.il
"""
# Runs ABC's sequential prover on miter.aig. The module `any` only gives Yosys a design to pass
# to ABC.
COMPARE_SCRIPT = """\
read_rtlil mutants.il
read_verilog miter.v
hierarchy -top miter; proc; techmap; aigmap; flatten -noscopeinfo; opt_clean -purge
setundef -zero -init
write_aiger -zinit miter.aig
design -reset
read_verilog <<END
module any(input a, b, output y); assign y = a & b; endmodule
END
techmap; abc -script compare.abc
"""
ABC_SCRIPT = """\
write_blif any.blif
read_aiger miter.aig; dprove -j
read_blif any.blif; strash; map
"""
INPUT_PINS = ("clk", "rst", "i__valid", "i__payload", "o__ready")


def get_relative_path(module):
    return Path(module.__file__).relative_to(ROOT)


def is_classic_fault_detected(fault, directory):
    """Run the co-simulation tests on a copy of the checkout, in `directory`, with `fault`."""
    shutil.copytree(ROOT, directory, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    (directory / fault.relative_path).write_text(fault.generate_source())
    command = [sys.executable, "-m", "pytest", "-x", get_relative_path(test_core)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return bool(re.search(rf"^E +[\w.]*\b{MismatchError.__name__}\b", process.stdout, re.M))


def list_output_pins(core):
    return [pin for pin in core.pins if pin not in INPUT_PINS]


def format_connections(core, suffix=""):
    """Return the port connections of an instance: shared inputs, and outputs with `suffix`."""
    return ", ".join(
        f".{pin}({pin}{'' if pin in INPUT_PINS else suffix})" for pin in ("clk", "rst", *core.pins)
    )


def format_declarations(core, keyword, pins, suffix=""):
    def get_width(pin):
        return core.widths[pin.removesuffix("__payload")] if pin.endswith("__payload") else 1

    return [f"{keyword} [{get_width(pin) - 1}:0] {pin}{suffix}" for pin in pins]


def generate_mutant_verilog(core, directory):
    """Return one design with all faults. fault.hex selects one, so that it compiles only once."""
    ports = format_declarations(core, "input", INPUT_PINS)
    ports += format_declarations(core, "output", list_output_pins(core))
    return f"""module {core.name}({", ".join(ports)});
        reg [15:0] fault[0:0];
        initial $readmemh("{directory}/fault.hex", fault);
        mutants mutants({format_connections(core)}, .fault(fault[0]));
    endmodule\n""" + (directory / "mutants.v").read_text()


def is_clock_fault(command):
    """Return whether `command` mutates a clock pin, which AIGER's one implicit clock omits."""
    return bool(re.search(r" -port \w*CLK ", command))


def prove_equivalence(core, fault_index, directory):
    """Return whether no sequence of inputs and resets exposes the fault, or None if undecided."""
    outputs = list_output_pins(core)
    body = (
        "reg started; wire rst = reset_request || !started; always @(posedge clk) started <= 1;\n"
    )
    for suffix, index in (("_golden", 0), ("_mutant", fault_index)):
        body += "".join(f"{line};\n" for line in format_declarations(core, "wire", outputs, suffix))
        body += f"mutants core{suffix}({format_connections(core, suffix)}, .fault(16'd{index}));\n"
    mismatches = (
        f"{pin}_golden != {pin}_mutant && {pin.replace('__payload', '__valid')}_golden"
        if pin.endswith("__payload")
        else f"{pin}_golden != {pin}_mutant"
        for pin in outputs
    )
    body += f"assign mismatch = started && ({' || '.join(mismatches)});"
    inputs = ", ".join(format_declarations(core, "input", INPUT_PINS))
    ports = f"{inputs.replace(' rst', ' reset_request')}, output mismatch"
    (directory / "miter.v").write_text(f"module miter({ports});\n{body}\nendmodule\n")
    (directory / "compare.ys").write_text(COMPARE_SCRIPT)
    (directory / "compare.abc").write_text(ABC_SCRIPT)
    command = [find_tool("yosys"), "compare.ys"]
    try:
        log = subprocess.check_output(
            command, cwd=directory, text=True, timeout=PROOF_TIMEOUT_SECONDS
        ).lower()
    except subprocess.TimeoutExpired:
        return None
    if "networks are equivalent" in log:
        return True
    return False if "not equivalent" in log else None


def classify_faults(network_seed, fault_count, seed, directory):
    """Yield the Yosys command and the outcome of each fault in one random network."""
    core = None

    def generate_mutant_core(network, plan):
        nonlocal core
        if core is None:
            core = generate_core(network, plan)
            script = MUTATE_SCRIPT.format(name=core.name, fault_count=fault_count, seed=seed)
            (directory / "core.v").write_text(core.text)
            (directory / "mutate.ys").write_text(script)
            run_tool(directory, "yosys", "mutate.ys")
        return replace(core, text=generate_mutant_verilog(core, directory))

    def simulate_fault(fault_index):
        (directory / "fault.hex").write_text(f"{fault_index:x}\n")
        test_core.check_random_network(network_seed, generate_mutant_core)

    directory.mkdir()
    simulate_fault(0)  # selects no fault, and must pass
    outcomes = {True: "equivalent", False: "missed", None: "missed, or equivalent"}
    detected_index = None
    for fault_index, command in enumerate((directory / "faults.ys").read_text().splitlines(), 1):
        try:
            simulate_fault(fault_index)
        except SimulationError, AssertionError:
            if not is_clock_fault(command):
                detected_index = detected_index or fault_index
            yield command, "detected"
        else:
            is_equivalent = (
                None if is_clock_fault(command) else prove_equivalence(core, fault_index, directory)
            )
            yield command, outcomes[is_equivalent]
    assert detected_index is None or not prove_equivalence(core, detected_index, directory), (
        f"fault {detected_index} was detected in simulation, but proved equivalent"
    )


def main(each: int = 50, seed: int = 2, classic: bool = True):
    """Insert `each` faults per design. Fails if a classic one, or over 5% of them, are missed."""
    outcome_counts = Counter()
    missed_classic_fault = False
    with tempfile.TemporaryDirectory(prefix="spikegate-") as root:
        for index, (name, fault) in enumerate(CLASSIC_FAULTS.items() if classic else ()):
            is_detected = is_classic_fault_detected(fault, Path(root, f"classic{index}"))
            print(f"{name}: {'detected' if is_detected else 'missed'}", flush=True)
            missed_classic_fault |= not is_detected
        for network_seed in NETWORK_SEEDS:
            directory = Path(root, f"network{network_seed}")
            for command, outcome in classify_faults(network_seed, each, seed, directory):
                outcome_counts[outcome] += 1
                if outcome != "detected":
                    print(f"{outcome}, in network {network_seed}: {command}", flush=True)
    observable_count = outcome_counts.total() - outcome_counts["equivalent"]
    detection_rate = outcome_counts["detected"] / observable_count
    print(f"{dict(outcome_counts)}: {detection_rate:.1%} of those not proved equivalent detected")
    raise typer.Exit(missed_classic_fault or detection_rate < MIN_DETECTION_RATE)


if __name__ == "__main__":
    typer.run(main)
