"""The Python API. Each name imports its module on first use, so that commands start quickly."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Detector",
    "Event",
    "Settings",
    "Stepping",
    "UserError",
    "Widths",
    "build",
    "build_asic",
    "detect",
    "export",
    "export_module",
    "load",
    "open_board",
    "read_samples",
    "run",
    "run_raw",
    "virtual_board",
    "write_ip",
]

_DEFINITIONS = {
    "Detector": "spikegate.api.detection:Detector",
    "Event": "spikegate.api.answers:Event",
    "Settings": "quant.importers.settings:Settings",
    "Stepping": "quant.importers.settings:Stepping",
    "UserError": "spikegate.support.errors:UserError",
    "Widths": "quant.quantization.quantizer:Widths",
    "build": "spikegate.api.fpga:build",
    "build_asic": "spikegate.api.asic:build_asic",
    "detect": "spikegate.api.detection:detect",
    "export": "spikegate.api.export:export",
    "export_module": "spikegate.api.export:export_module",
    "load": "quant.ir.serialization:load_network",
    "open_board": "boards.driver:open_board",
    "read_samples": "spikegate.api.inputs:read_samples",
    "run": "spikegate.api.inference:run",
    "run_raw": "spikegate.api.inference:run_raw",
    "virtual_board": "spikegate.api.inference:virtual_board",
    "write_ip": "spikegate.api.ip:write_ip",
}

if TYPE_CHECKING:
    from boards.driver import open_board
    from quant.importers.settings import Settings, Stepping
    from quant.ir.serialization import load_network as load
    from quant.quantization.quantizer import Widths
    from spikegate.api.answers import Event
    from spikegate.api.asic import build_asic
    from spikegate.api.detection import Detector, detect
    from spikegate.api.export import export, export_module
    from spikegate.api.fpga import build
    from spikegate.api.inference import run, run_raw, virtual_board
    from spikegate.api.inputs import read_samples
    from spikegate.api.ip import write_ip
    from spikegate.support.errors import UserError
else:
    # Hidden from type checkers, which would otherwise accept any misspelled attribute.
    def __getattr__(name: str) -> object:
        if name not in _DEFINITIONS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module_name, attribute = _DEFINITIONS[name].split(":")
        return getattr(importlib.import_module(module_name), attribute)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
