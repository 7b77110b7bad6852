"""A model's numbers, kept apart from its equations so that they can be replaced without deriving anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.operators.arrays import Array, Arrays, namespace
from neurospec.operators.spaces import Pyramid
from neurospec.spec import schema
from neurospec.spec.resolved import Spec
from neurospec.symbolic.build import NUMERIC_OPTIONS


@dataclass(frozen=True, eq=False)
class Given:
    """One number, a list along an axis, or a matrix. With no values, each unit's own place along the axis."""

    values: Array | None
    axis: str | None
    path: tuple[str, ...]  # where the spec gives it
    file: tuple[str, str | None] | None = None  # the file and the variable that a matrix was read from


@dataclass(frozen=True, eq=False)
class Constant:
    """A field that is the same for all samples, as (1, channel, unit) in double precision.

    With `bands`, its last axis has one value a band, so that a whole image's gains take no room.
    """

    values: Array
    bands: Pyramid | None = None

    def by_unit(self, values: Array = None) -> Array:
        values = self.values if values is None else values
        return values if self.bands is None else namespace(values).repeat(values, self.bands.band_sizes, axis=-1)


class LargeConstants(Mapping[int, Array]):
    """A tape's constants by unit. Those `by_band` are spread over their units only if they are asked for."""

    def __init__(self, by_unit: dict[int, Array], by_band: Mapping[int, Constant]) -> None:
        self._by_unit, self.by_band, self._slots = by_unit, by_band, (*by_unit, *by_band)

    def __getitem__(self, slot: int) -> Array:
        if slot not in self._by_unit:
            self._by_unit[slot] = self.by_band[slot].by_unit()
        return self._by_unit[slot]

    def __iter__(self) -> Iterator[int]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)


def tape_constants(constants: Mapping[int, Constant], arrays: Arrays) -> Mapping[int, Array]:
    with np.errstate(over="ignore"):
        rounded = {slot: Constant(arrays.constant(c.values), c.bands) for slot, c in constants.items()}
    by_band = {slot: c for slot, c in rounded.items() if c.bands and arrays.is_for_pieces(c.bands.size)}
    by_unit = {slot: c.by_unit() for slot, c in rounded.items() if slot not in by_band}
    return LargeConstants(by_unit, by_band) if by_band else by_unit


def numbers_of(spec: Spec, loaded: Mapping[str, Given] | None = None) -> dict[str, Given]:
    """Keyed as `--set` names them: shared, node.parameter, node.operator.option and node.initial.state.

    A matrix that is among the `loaded` numbers is not read again from the same file.
    """
    found = {}
    for path, value in _entries(spec.document):
        key = ".".join(step for index, step in enumerate(path) if not _is_heading(path, index))
        if isinstance(value, schema.Matrix):
            file, earlier = (value.file, value.variable) if value.file else None, (loaded or {}).get(key)
            if file and earlier and earlier.file == file:
                found[key] = earlier
            else:
                found[key] = Given(_matrix(spec, value, path), "matrix", path, file)
        elif isinstance(value, schema.Kernel):
            found[key] = Given(np.array(value.values), "matrix", path)
        elif isinstance(value, schema.Table):
            values = None if value.coordinate else np.array(getattr(value, value.axis or "value"))
            found[key] = Given(values, value.axis or value.coordinate, path)
        elif not isinstance(value, str):
            found[key] = Given(np.array(value), "unit" if isinstance(value, list) else None, path)
    return found


def _is_heading(path: tuple[str, ...], index: int) -> bool:
    return index == 0 or (index == 2 and path[index] != "initial")


def _entries(document: schema.Document) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield from ((("parameters", name), value) for name, value in document.parameters.items())
    for name, node in document.nodes.items():
        for section in ("parameters", "initial"):
            yield from ((("nodes", name, section, key), value) for key, value in getattr(node, section).items())
        for key, operator in node.operators.items():
            path = ("nodes", name, "operators", key)
            if isinstance(operator, schema.Matrix | schema.Kernel) and operator.formula is None:
                yield (*path, "values"), operator
            elif not isinstance(operator, str | schema.Matrix | schema.Kernel):
                options = (option for option in (*NUMERIC_OPTIONS, "values") if hasattr(operator, option))
                yield from (((*path, option), getattr(operator, option)) for option in options)


def _matrix(spec: Spec, matrix: schema.Matrix, path: tuple[str, ...]) -> np.ndarray:
    if matrix.file is None:
        return np.array(matrix.values)
    from neurospec.stimuli import read_table

    try:
        return read_table(matrix.file, matrix.variable)
    except InputError as error:
        raise spec.error(str(error), (*path[:-1], "file")) from None
