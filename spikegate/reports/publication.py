"""The last step of an FPGA or ASIC build: writing its products and both forms of its report."""

import json
from collections.abc import Mapping

from quant.ir.network import Network
from quant.ir.samples import Samples
from spikegate.reports import artifacts
from spikegate.reports.build_report import AsicReport, FpgaReport
from spikegate.reports.html import render_page
from spikegate.reports.output_directory import OutputDirectory
from spikegate.reports.report_schema import encode_report


def publish_build(
    output: OutputDirectory,
    network: Network,
    samples: Samples,
    report: FpgaReport | AsicReport,
    products: Mapping[str, bytes],
) -> None:
    """Commit `products`, `report.html` and `report.json` to `output`."""
    report_files = {
        artifacts.PAGE: render_page(network, samples, report),
        artifacts.REPORT: json.dumps(encode_report(report), indent=2).encode() + b"\n",
    }
    output.commit({**products, **report_files})
