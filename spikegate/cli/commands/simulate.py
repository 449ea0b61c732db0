"""`python -m sensing.simulate`"""

from pathlib import Path
from typing import Annotated

import typer

from spikegate.cli.console import get_console, show_progress
from spikegate.cli.training_options import require_finite
from spikegate.support.errors import UserError


def simulate(
    directory: Annotated[Path, typer.Argument(help="Receives PERSON<n>/<ACTIVITY>_<n>_<k>.mat.")],
    subjects: Annotated[int, typer.Option(min=1, max=1000)] = 7,
    recordings: Annotated[int, typer.Option(min=1, max=1000, help="Per subject and activity.")] = 4,
    seconds: Annotated[
        float,
        typer.Option(
            min=0.1, max=120, callback=require_finite, help="Per recording; a sample is 2.02."
        ),
    ] = 2.02,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated 60 GHz recordings of people, in the layout of the DISC data set."""
    from sensing.settings import DISC_PACKET_RATE
    from sensing.simulator import channel

    packet_count = round(seconds * DISC_PACKET_RATE)
    specs = channel.list_recording_specs(subjects, recordings, packet_count, seed)
    for spec in specs:
        path = spec.get_path(directory)
        if path.exists():
            raise UserError(f"{path}: exists, and recordings are never overwritten")
    for spec in show_progress(specs, "Simulating"):
        spec.write_recording(directory)
    get_console().print(f"Wrote {len(specs)} simulated recordings to {directory}")
