"""From what a user passes as stimuli to blocks of fields that the engine can run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import InputFile
from neurospec.operators.spaces import Image, Scalar, Space, Units
from neurospec.spec import schema
from neurospec.symbolic.graph import Graph

if TYPE_CHECKING:
    from neurospec.stimuli import Stimuli

Block = dict[str, np.ndarray]
CONES = ("L", "M", "S")


@dataclass(frozen=True)
class Feed:
    spaces: Mapping[str, Space]
    count: int
    blocks: Callable[[int], Iterator[Block]]  # given a size, (sample, channel, unit) arrays by input
    is_lazy: bool = False
    origin: Mapping[str, np.ndarray] = field(default_factory=dict)
    provenance: Callable[[], Mapping[str, Any]] = dict
    files: tuple[InputFile, ...] = ()
    earlier: Callable[[], Mapping[str, Any]] = dict  # the attributes of a result that is fed in


def declared_space(given: schema.Input) -> Space:
    layout = Image(*given.shape) if len(given.shape) == 2 else Units(*given.shape) if given.shape else Scalar()
    return Space(layout, tuple(given.channels or ()))


def from_arrays(arrays: Mapping[str, Any], usual: Callable[[str], Space]) -> Feed:
    shaped = {name: _shaped(name, values, usual(name)) for name, values in arrays.items()}
    counts = {name: len(values) for name, (values, _) in shaped.items()}
    count = max(counts.values(), default=1)
    if set(counts.values()) - {1, count}:
        raise InputError(f"The inputs have different numbers of samples: {counts}.")
    fields = {name: np.broadcast_to(values, (count, *values.shape[1:])) for name, (values, _) in shaped.items()}

    def blocks(size: int) -> Iterator[Block]:
        for start in range(0, count, size):
            yield {name: values[start : start + size] for name, values in fields.items()}

    return Feed({name: space for name, (_, space) in shaped.items()}, count, blocks)


def _shaped(name: str, given: Any, usual: Space) -> tuple[np.ndarray, Space]:
    from neurospec.stimuli.stills import require_samples_first, require_stills

    require_stills(name, given)
    require_samples_first(name, given)
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"The samples of {name!r} differ in shape.") from None
    if values.dtype.kind not in "buif" or np.ma.is_masked(given):
        hint = " For files, pass model.stimuli(paths)." if values.dtype.kind in "UO" else ""
        raise InputError(f"{name!r} needs an array of real numbers, with none masked, not {values.dtype}.{hint}")
    shape, space = values.shape, usual
    values = values[None] if values.ndim == len(usual.user_shape) else values
    if isinstance(usual.layout, Image) and values.ndim > 2:  # widths are in degrees, so any size will do
        space = Space(usual.layout.resized(*values.shape[-2:]), usual.channels)
        if max(values.shape[-2:]) > schema.MAX_SIDE:
            raise InputError(f"An image may be {schema.MAX_SIDE} pixels a side, and {name!r} has shape {shape}.")
    if values.shape[1:] != space.user_shape or not values.size:
        expected = ", ".join(["samples", *map(str, usual.user_shape)])
        raise InputError(f"{name!r} needs an array of shape ({expected}) with at least one sample, not {shape}.")
    return values.reshape(len(values), *space.shape), space


def from_stimuli(stimuli: "Stimuli", document: schema.Document, graph: Graph, wanted: Sequence[str]) -> Feed:
    from neurospec.stimuli.movies import Movie, stills_needed

    if isinstance(stimuli, Movie):
        raise stills_needed(stimuli.scene_names[0])
    quantities, spaces = scene_inputs(stimuli, document, graph, wanted)

    def blocks(size: int) -> Iterator[Block]:
        for block in stimuli.blocks(sorted(set(quantities.values())), size):
            yield {name: block[q].reshape(len(block[q]), *spaces[name].shape) for name, q in quantities.items()}

    return described(stimuli, spaces, blocks)


def scene_inputs(
    stimuli: "Stimuli", document: schema.Document, graph: Graph, wanted: Sequence[str]
) -> tuple[dict[str, schema.Quantity], dict[str, Space]]:
    """Each input takes the quantity that it names. Scenes that lack it enter at a later node that names theirs."""
    quantities = {name: given.scene for name, given in document.inputs.items() if given.scene in stimuli.quantities}
    for name, node in document.nodes.items():
        lacking = set(graph.upstream([name], quantities)) & set(graph.inputs) - set(quantities)
        if lacking and node.scene is not None and node.scene in stimuli.quantities:
            quantities[name] = node.scene
    needed = graph.upstream(wanted, quantities)
    for name in set(needed) & set(graph.inputs) - set(quantities):
        have = ", ".join(stimuli.quantities)
        raise InputError(f"The input {name!r} needs {document.inputs[name].scene}, and these scenes give only {have}.")
    quantities = {name: quantity for name, quantity in quantities.items() if name in needed}
    return quantities, {name: _scene_space(name, quantity, stimuli, document) for name, quantity in quantities.items()}


def described(stimuli: "Stimuli", spaces: Mapping[str, Space], blocks: Callable[[int], Iterator[Block]]) -> Feed:
    def provenance() -> dict[str, Any]:
        return stimuli.provenance | {"scene_names": stimuli.scene_names}

    origin = dict(zip(("scene", "top", "left"), stimuli.origin, strict=True))
    return Feed(spaces, len(stimuli), blocks, True, origin, provenance, stimuli.files)


def _scene_space(name: str, quantity: str, stimuli: "Stimuli", document: schema.Document) -> Space:
    if quantity == "white":
        return Space(channels=CONES)
    channels: tuple[Any, ...] = CONES if quantity == "cones" else ()
    if quantity == "spectrum":
        channels = tuple(np.asarray(stimuli.wavelengths, float).tolist())
    image = Image(*stimuli.shape)
    usual = declared_space(document.inputs[name]) if name in document.inputs else Space(image, channels)
    is_flat = not isinstance(usual.layout, Image)
    if (is_flat and usual.layout.size != image.size) or (usual.channels and not channels):
        raise InputError(f"The input {name!r} is {usual}, and cannot take {quantity} from {image}.")
    return Space(usual.layout if is_flat else image, channels)
