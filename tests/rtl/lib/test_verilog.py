import os

import pytest

from rtl.lib.verilog import use_builtin_yosys


@pytest.mark.parametrize("previous_value", [None, "system"])
def test_use_builtin_yosys_restores_the_environment_after_an_error(previous_value, monkeypatch):
    monkeypatch.delenv("AMARANTH_USE_YOSYS", raising=False)
    if previous_value is not None:
        monkeypatch.setenv("AMARANTH_USE_YOSYS", previous_value)
    with pytest.raises(RuntimeError, match="builtin"), use_builtin_yosys():
        raise RuntimeError(os.environ["AMARANTH_USE_YOSYS"])
    assert os.environ.get("AMARANTH_USE_YOSYS") == previous_value
