"""The options that several commands share, and their conversion to library arguments."""

import inspect
import logging
from annotationlib import Format
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sensing.selection import Selection, parse_antenna
from spikegate.support.errors import UserError

if TYPE_CHECKING:
    from quant.ir.network import Network

DEFAULT_NETWORK = Path("build/network.npz")

_logger = logging.getLogger(__name__)


NetworkOption = Annotated[Path, typer.Option("--network", help="A file written by export.")]


FrontEndOption = Annotated[
    bool, typer.Option("--front-end", help="Preprocess in gateware, from raw packets.")
]


PresetOption = Annotated[str | None, typer.Option(help="small, balanced or fast.")]


def _parse_selection(
    sensor: Annotated[
        int | None, typer.Option(min=0, help="The A121 sensor, where a clip specifies none.")
    ] = None,
    subsweep: Annotated[
        int | None, typer.Option(min=0, help="The A121 subsweep, where a clip specifies none.")
    ] = None,
    antenna: Annotated[
        str | None,
        typer.Option(
            metavar="N|all", help="The antenna or beam, from 0, where a clip specifies none."
        ),
    ] = None,
    variable: Annotated[
        str | None,
        typer.Option(help="The array of a .mat or .npz file, with dots for struct fields."),
    ] = None,
) -> Selection:
    return Selection(sensor, subsweep, parse_antenna(antenna), variable)


def add_selection_options[T](command: Callable[..., T]) -> Callable[..., T]:
    """Replace the parameter `selection` of `command` with an option for each of its fields."""
    selection_parameters = get_parameters(_parse_selection)

    @wraps(command)
    def wrapper(**options: Any) -> T:
        selection = _parse_selection(**{name: options.pop(name) for name in selection_parameters})
        return command(selection=selection, **options)

    parameters: list[inspect.Parameter] = []
    for name, parameter in get_parameters(command).items():
        parameters += selection_parameters.values() if name == "selection" else [parameter]
    set_parameters(wrapper, parameters)
    return wrapper


def get_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters of `function` by name."""
    # Types stay forward references where they are not imported: --help must not import PyTorch.
    return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def set_parameters(function: Callable[..., Any], parameters: Sequence[inspect.Parameter]) -> None:
    """Set the signature from which typer derives the options of `function`."""
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


def parse_comma_list[T](
    text: str | None, convert: Callable[[str], T], option: str
) -> tuple[T, ...]:
    """Split `text` at commas and apply `convert` to each item. An error names `option`."""
    try:
        return tuple(convert(item.strip()) for item in text.split(",")) if text else ()
    except ValueError:
        raise UserError(f"{option} cannot take {text!r}") from None


def parse_pooling(option: str, text: str | None) -> tuple[int, int] | None:
    """Return (rows, packets) from PyTorch's three sizes, of which the first must be 1."""
    if text is None:
        return None
    match text.strip("()[] ").replace("x", ",").replace(",", " ").split():
        case ["1", *sizes] if len(sizes) == 2 and all(
            size.isdecimal() and int(size) for size in sizes
        ):
            return int(sizes[0]), int(sizes[1])
    raise UserError(f"{option} takes 1,ROWS,PACKETS, not {text!r}")


def open_network(path: Path) -> Network:
    """Load the network file `path`, and log its source and fingerprint."""
    from quant.ir import serialization

    if path == DEFAULT_NETWORK and not path.exists():
        raise UserError(f"{path}: no such file; `python -m quant.export` writes it")
    network = serialization.load_network(path)
    _logger.info(
        "Network %s: from %s, fingerprint %s", path, network.about.source, network.fingerprint
    )
    return network
