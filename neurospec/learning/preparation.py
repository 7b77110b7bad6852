"""Fitting a spec to the patch size and the scenes, and drawing the patches to learn from."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from neurospec.analysis.calibration import calibrate
from neurospec.errors import InputError, NeurospecError
from neurospec.learning.coder import Coder, find_coder
from neurospec.operators.spaces import Image
from neurospec.provenance import with_files
from neurospec.simulation.feed import Feed
from neurospec.spec import schema
from neurospec.stimuli import ReadOptions, Stimuli
from neurospec.stimuli.sets import whole_number
from neurospec.symbolic.node import Primitive

MAX_PIXELS = MAX_BASES = 4096
MAX_POOL_VALUES = 2**29
CALIBRATION_PATCHES = 20_000
FOR_MEANS: dict[str, Any] = {"method": "descent", "tolerance": 1e-3, "compile": True}  # looser, variances come out low


def _before(coder: Coder) -> list[str]:
    return coder.model.graph.upstream([coder.source])


def _operators(coder: Coder) -> list[Primitive]:
    """Those that are applied on the way to the node. A variant may leave others behind."""
    nodes = (coder.model.graph.nodes[name] for name in _before(coder) if name in coder.model.graph.nodes)
    used = (n.operators.get(name) for n in nodes for name in n.needs(map(n.expanded, n.variables.values())))
    return [operator for operator in used if isinstance(operator, Primitive)]


def resized(coder: Coder, side: int) -> Coder:
    """For square patches of another size. Each image input and each crop before the node keeps its margin."""
    if not isinstance(old := coder.space.layout, Image):
        raise InputError(f"{coder.source!r} is {coder.space}, not an image, so it has no patch size.")
    if whole_number("patch size", side, 1) ** 2 > MAX_PIXELS:
        raise InputError(f"A patch may be 1 to {int(MAX_PIXELS**0.5)} pixels a side, not {side}.")
    document, names = coder.model.spec.document, _before(coder)
    shapes = {f"{name}.shape": given.shape for name, given in document.inputs.items() if name in names}
    shapes |= {f"{used.key}.shape": used.spec.shape for used in _operators(coder) if isinstance(used.spec, schema.Crop)}
    images = {key: shape for key, shape in shapes.items() if len(shape) == 2}
    return coder.changed({key: [h + side - old.rows, w + side - old.columns] for key, (h, w) in images.items()})


def with_random_dictionary(coder: Coder, bases: int | None, rng: np.random.Generator) -> Coder:
    """Bases of unit length. By default there are as many as pixels."""
    space = coder.space
    bases = space.size if bases is None else whole_number("number of bases", bases, 1)
    if space.channels or space.size > MAX_PIXELS:
        raise InputError(f"A dictionary is learned on one channel of up to {MAX_PIXELS} units, not on {space}.")
    if bases > MAX_BASES:
        raise InputError(f"A dictionary may have 1 to {MAX_BASES} bases, not {bases}.")
    values = rng.standard_normal((space.size, bases), np.float32)
    return coder.with_dictionary(values / np.linalg.norm(values, axis=0))


def prepared(
    coder: Coder, images: Any, count: int, seed: int, options: ReadOptions | None
) -> tuple[Coder, np.ndarray, dict[str, Any]]:
    """The coder calibrated on these images, the patches (sample, pixel) that reach it, and where they came from."""
    model, sample = coder.model, images
    if not isinstance(images, np.ndarray | Mapping | Stimuli):
        sample = model.stimuli(images, min(count, CALIBRATION_PATCHES), seed, options=options)
        images = model.stimuli(images, count, seed, options=options)
        _refuse_whitening_twice(coder, images, options)
    if isinstance(images, Stimuli) and len(images) > (most := MAX_POOL_VALUES // coder.space.size):
        raise InputError(f"Up to {most:,} patches of this size can be held, not {len(images):,}.")
    feed = model.feed(images, [coder.source])
    _refuse_blanks(feed)
    run = set(model.graph.upstream([coder.source], feed.spaces)) - set(feed.spaces)
    if measured := _measured(coder, sorted(run)):
        coder = find_coder(calibrate(model, sample, measured).model, coder.node.name)
    patches = coder.patches(images)
    if patches.shape[1:] != coder.space.user_shape:
        raise InputError(f"The patches that reach {coder.node.name!r} are {patches.shape[1:]}, not {coder.space}.")
    origin = with_files({"stimuli": feed.provenance() or {"count": len(patches)}}, (*feed.files, *model.spec.files))
    return coder, patches.reshape(len(patches), -1), origin


def calibrated_after(coder: Coder, patches: np.ndarray, threads: int | None) -> Coder:
    """Means that later nodes took from another dictionary's code do not hold for this one's."""
    graph, name = coder.model.graph, coder.node.name
    needs = {node: set(graph.upstream([node], [name])) for node in graph.nodes if node != name}
    later = [node for node, needed in needs.items() if name in needed and needed <= set(graph.nodes)]
    if not (measured := _measured(coder, later)):
        return coder
    given = {coder.source: patches[:CALIBRATION_PATCHES].reshape(-1, *coder.space.user_shape)}
    code = coder.model.simulate(given, name, threads=threads, **FOR_MEANS).arrays[name]
    try:
        return find_coder(calibrate(coder.model, {name: code}, measured).model, name)
    except NeurospecError as error:  # the dictionary is still worth keeping
        warnings.warn(f"{', '.join(measured)} keep their old values, as calibration failed. {error}", stacklevel=3)
        return coder


def _measured(coder: Coder, nodes: list[str]) -> list[str]:
    tables = ((name, *entry) for name in nodes for entry in coder.model.spec.document.nodes[name].parameters.items())
    return [f"{name}.{key}" for name, key, v in tables if isinstance(v, schema.Table) and (v.measure or v.fit)]


def _refuse_blanks(feed: Feed) -> None:
    """Whitening a flat image leaves rounding errors, which calibration would magnify."""
    blocks = (values for block in feed.blocks(1024) for values in block.values())
    if all((values == values[..., :1]).all() for values in blocks):
        raise InputError("Every patch is blank, so there is nothing to learn.")


def _refuse_whitening_twice(coder: Coder, images: Stimuli, options: ReadOptions | None) -> None:
    is_filtered = any(isinstance(used.spec, schema.Filter) for used in _operators(coder))
    if is_filtered and "cones" not in images.quantities and (options is None or options.transfer is None):
        raise InputError(
            "These images hold signed values, so they are probably whitened already, and this spec would filter "
            "them again. Use a spec with no filter, or set the transfer option to 'signed' to filter them anyway."
        )
