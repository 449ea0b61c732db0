"""The checkpoints that ship with spikegate. docs/training.md describes their training."""

from pathlib import Path

NAMES = ("har", "gestures")
DEFAULT = "har"


def resolve_checkpoint(checkpoint: Path) -> Path:
    """Return the file of a bundled name. Any other path, or an existing file, is unchanged."""
    if str(checkpoint) in NAMES and not checkpoint.is_file():
        return Path(__file__).with_name(f"{checkpoint}.pt")
    return checkpoint
