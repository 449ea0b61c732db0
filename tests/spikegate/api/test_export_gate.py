"""`export(gate=...)`."""

from dataclasses import replace
from pathlib import Path

import pytest

import spikegate
from model.training.checkpoint import load_checkpoint, save_checkpoint
from quant.ir.event_rule import EventRule
from sensing.labels import NO_ACTIVITY
from spikegate import bundled
from tests.gestures import add_gesture, generate_background, save_recording


@pytest.fixture
def export_with_gate(tmp_path):
    """Return a function that exports `gestures` with `rule`, gated on the clips `rows`."""
    cir = generate_background(4000, bin_count=6)
    add_gesture(cir, "push", centre=1000, duration=2000)
    save_recording(tmp_path / "a.npz", cir)
    model, metadata = load_checkpoint(bundled.resolve_checkpoint(Path("gestures")))

    def export(rule, *rows):
        save_checkpoint(model, replace(metadata, event_rule=rule), tmp_path / "m.pt")
        (tmp_path / "c.csv").write_text("\n".join(["file,label,start,stop", *rows]))
        return spikegate.export(tmp_path / "m.pt", gate=tmp_path / "c.csv").about.preprocessing

    return export


@pytest.mark.slow
def test_gate_ignores_background_and_gives_a_detector_no_contrast_test(export_with_gate):
    background_row = f"a.npz,{NO_ACTIVITY},2000,4000"
    settings = export_with_gate(EventRule(), "a.npz,push,0,2000", background_row)
    assert settings.gate_contrast is None and settings.sample_hop == 3
    assert settings.gate_peak > 150  # the peak score of the noise is about 35
    assert export_with_gate(None, "a.npz,push,0,2000").gate_contrast > 1
    with pytest.raises(spikegate.UserError, match="every clip is labelled 'no activity'"):
        export_with_gate(None, background_row)
