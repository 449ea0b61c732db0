"""Writes an AXI4-Stream IP core: Verilog, a data sheet, a report and a testbench."""

import json
import logging
import re
from os import PathLike
from pathlib import Path

import numpy as np

from quant import golden
from quant.ir.network import Network
from quant.ir.samples import Samples
from quant.packing.beats import count_beat_bits, count_beat_values, pack_beats
from rtl.core import CoreVerilog, generate_core
from rtl.interfaces.axi import AxiCore, pack_result_word
from rtl.lib.verilog import Verilog
from rtl.plan import Plan
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import get_spike_rates, get_worst_rates
from sim.verification import generate_test_samples, verify_in_background
from spikegate.api import planning
from spikegate.api.report_samples import select_report_samples
from spikegate.reports import artifacts, html
from spikegate.reports.build_report import BuildInputs, CoreSummary, IpReport
from spikegate.reports.output_directory import lock_output_directory
from spikegate.support.errors import UserError
from spikegate.support.templates import render_template

_TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "reports/templates"
_SAMPLE_COUNT = 2  # in the testbench and in the report
_PAGE_SUFFIX = f"_{artifacts.PAGE}"
_SUFFIXES = (".v", ".md", "_tb.v", "_inputs.hex", "_results.hex", _PAGE_SUFFIX)
_WAIVED_WARNINGS = ("WIDTHEXPAND", "WIDTHTRUNC", "CASEINCOMPLETE", "CASEOVERLAP", "PINMISSING")

_logger = logging.getLogger(__name__)


def write_ip(
    network: Network,
    folder: str | PathLike[str],
    *,
    plan: Plan | str | None = None,
    name: str = "spikegate",
    samples: Samples | None = None,
    verify: bool = True,
) -> list[Path]:
    """Write the core's files to `folder`, and return their paths.

    `name` is the prefix of every file name and module name. The report uses the first few
    `samples`, or synthetic inputs. `verify=False` skips co-simulation.
    """
    check_module_name(name)
    selected_plan = planning.select_standalone_plan(network, plan, "--ip")
    report_samples = select_report_samples(network, samples, _SAMPLE_COUNT)
    top_name = f"{name}_axis"  # the suffix also prevents a clash with a Verilog keyword
    with lock_output_directory(Path(folder), [top_name + suffix for suffix in _SUFFIXES]) as output:
        _logger.info("Generating the gateware")
        core = generate_core(network, selected_plan, name)
        with verify_in_background(network, core, enabled=verify) as get_verdict:
            report = IpReport(
                inputs=BuildInputs.from_network(network, report_samples),
                core=CoreSummary(core.plan, core.sha256, get_verdict()),
            )
        contents = _render_files(network, core, top_name, report)
        contents[_PAGE_SUFFIX] = html.render_page(network, report_samples, report)
        files = {top_name + suffix: contents[suffix] for suffix in _SUFFIXES}
        output.commit(files)
    return [Path(folder, file_name) for file_name in files]


def check_module_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise UserError(f"a name is a letter and then up to 63 letters, digits or _; got {name!r}")


def _render_files(
    network: Network, core: CoreVerilog, top_name: str, report: IpReport
) -> dict[str, bytes]:
    """Return the Verilog, the data sheet, the testbench and its vectors, by file suffix."""
    plan = core.plan
    wrapper = AxiCore(network, core)
    codes = generate_test_samples(network)[:_SAMPLE_COUNT]
    beats = pack_beats(network, codes, plan.row_count)
    worst_latency = estimate_latency(network, plan, get_worst_rates(network))
    interface = {
        "name": top_name,
        "beat_count": beats.shape[1],
        "input_bits": len(wrapper.s_axis_tdata),
        "output_bits": len(wrapper.m_axis_tdata),
    }
    datasheet = render_template(
        _TEMPLATE_DIRECTORY / "datasheet.md.j2",
        **interface,
        core_name=core.name,
        network=network,
        report=report,
        # Quoted, so that a line break in a name cannot end its line.
        source=json.dumps(network.about.source, ensure_ascii=False),
        labels=[json.dumps(label, ensure_ascii=False) for label in network.about.labels],
        row_count=plan.row_count,
        value_count=count_beat_values(network, plan.row_count),
        value_bits=count_beat_bits(network) // count_beat_values(network),
        typical_latency=estimate_latency(network, plan, get_spike_rates(network, None)),
        worst_latency=worst_latency,
    )
    testbench = render_template(
        _TEMPLATE_DIRECTORY / "testbench.v.j2",
        **interface,
        sample_count=len(codes),
        timeout_cycles=round(2 * len(codes) * worst_latency + 1000),
    )
    waivers = "".join(f"// verilator lint_off {warning}\n" for warning in _WAIVED_WARNINGS)
    verilog = Verilog.from_component(wrapper, top_name).text + core.text
    texts = {
        ".v": f"// Yosys relies on Verilog's own rules for widths and cases.\n{waivers}{verilog}",
        ".md": datasheet,
        "_tb.v": testbench,
        "_inputs.hex": "".join(f"{beat[::-1].tobytes().hex()}\n" for beat in np.concatenate(beats)),
        "_results.hex": "".join(
            f"{pack_result_word(network, result):x}\n"
            for result in golden.classify_samples(network, codes)
        ),
    }
    return {suffix: text.encode(errors="replace") for suffix, text in texts.items()}
