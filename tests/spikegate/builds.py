"""Arguments and file readers that the tests of `spikegate build` share."""

import json
from pathlib import Path

NETWORK_PATH = Path("build/network.npz")
FPGA_ARGUMENTS = ("build", "--board=ulx3s", "--no-verify")
IP_ARGUMENTS = ("build", "--ip", "--no-verify")


def read_files():
    """Return the contents of the output directory, except for failed builds' files."""
    paths = filter(Path.is_file, Path("build").rglob("*"))
    return {path: path.read_bytes() for path in paths if "unfinished-" not in str(path)}


def read_report():
    return json.loads(Path("build/report.json").read_text())
