"""A set of stimuli of one shape, made a block at a time."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from neurospec.errors import InputError
from neurospec.files import InputFile
from neurospec.memory import require_memory
from neurospec.stimuli.formats.stored import MAX_PIXELS
from neurospec.stimuli.indexing import places_of, selection_record, within
from neurospec.stimuli.options import choice
from neurospec.stimuli.scene import DISPLAY, QUANTITIES, unit_mismatch

Block = dict[str, np.ndarray]
Shape = int | Sequence[int]
PIECE_VALUES = 2**20
PLACE_BYTES = 48  # a scene, a row and a column, twice over while they are gathered


class Origin(NamedTuple):
    """Where each sample was cut from. Each array has one entry for each sample.

    Attributes:
        scene: the index of its scene in `scene_names`.
        row: its top row in that scene.
        column: its left column in that scene.
    """

    scene: np.ndarray
    row: np.ndarray
    column: np.ndarray


class Stimuli(ABC):
    """Samples of one shape. They are made when asked for, and are the same each time, in blocks of any size.

    `stimuli[3]` is the luminance of one sample, as an array. A slice, a list of positions or a mask gives those
    samples as `Stimuli`, which still know their scenes and their colour.

    Attributes:
        shape: the rows and columns of each sample.
        quantities: which of "luminance", "cones", "white" and "spectrum" the samples have.
        wavelengths: those of the spectrum, in nm, if there is one.

    Example:
        >>> from neurospec.stimuli import synthetic
        >>> noise = synthetic("pink_noise", shape=(8, 8), count=10)
        >>> noise[3].shape, noise[::2]
        ((8, 8), <Stimuli: 5 of 8×8>)
    """

    shape: tuple[int, int]
    quantities: tuple[str, ...]
    wavelengths: np.ndarray | None = None
    files: tuple[InputFile, ...] = ()  # all that the samples are read from

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def scene_names(self) -> list[str]:
        """The scenes, in the order that `origin.scene` counts them."""

    @property
    @abstractmethod
    def origin(self) -> Origin:
        """The scene, row and column that each sample was cut from, as an `Origin`."""

    @property
    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """A record of how the samples were made, as a dict that can be saved as JSON."""

    @abstractmethod
    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        """The samples in order, up to `most` at a time."""

    def pieces_at(self, places: np.ndarray, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        """As `pieces`, for the samples at some increasing places."""
        start = 0
        for piece in self.pieces(quantities, most):
            stop = start + len(piece[quantities[0]])
            if len(rows := within(places, start, stop)):
                yield {name: values[rows] for name, values in piece.items()}
            if stop > places[-1]:
                return
            start = stop

    def selected(self, places: np.ndarray) -> "Stimuli":
        return Selection(self, places)

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Stimuli": ...

    def __getitem__(self, index: Any) -> "np.ndarray | Stimuli":
        places = places_of(index, len(self))
        return self.selected(places) if places.ndim else self.selected(places[None]).array()[0]

    def __repr__(self) -> str:
        return f"<Stimuli: {len(self)} of {self.shape[0]}×{self.shape[1]}>"

    def __iter__(self) -> Iterator[np.ndarray]:
        """The luminance of each sample."""
        for block in self.blocks(size=self._piece_size):
            yield from block["luminance"]

    def blocks(self, quantities: str | Iterable[str] = ("luminance",), size: int = 256) -> Iterator[Block]:
        """Go through the samples a block at a time, so that they need not all fit in memory.

        Args:
            quantities: any of "luminance", "cones", "white" and "spectrum".
            size: the number of samples in a block. The last block may have fewer.

        Returns:
            For each block, a dict of arrays by quantity, with samples along the first axis.
        """
        names = (quantities,) if isinstance(quantities, str) else quantities
        wanted = tuple(choice("quantity", name, QUANTITIES) for name in names)
        for name in set(wanted) - set(self.quantities):
            reason = "spectral cubes with the same wavelengths" if name == "spectrum" else "light, not signed values"
            raise InputError(f"These stimuli have no {name}: that needs every scene to be {reason}.")
        return self._blocks(wanted or ("luminance",), whole_number("block size", size, 1))

    @property
    def scene_units(self) -> list[str]:
        """The units of each scene's light. A pattern is drawn as on a display."""
        return [DISPLAY] * len(self.scene_names)

    @property
    def unit_mismatch(self) -> str:
        """A sentence that says why the scenes' light is not on one scale. It is empty if they are."""
        return unit_mismatch(list(zip(self.scene_names, self.scene_units, strict=True)))

    def dequantised(self) -> "Stimuli":
        """The same samples, with each pixel spread over its quantisation step. Unquantised ones do not change."""
        return self

    def varied(self, changes: Mapping[str, float]) -> "Stimuli":
        """The same named patterns, with other values of some parameters.

        Args:
            changes: the new values, such as `{"contrast": 0.1}`.
        """
        raise InputError(f"Only a named pattern, such as grating, has a {min(changes)} that can be varied.")

    def array(self, quantity: str = "luminance") -> np.ndarray:
        """Every sample at once, along the first axis.

        Args:
            quantity: "luminance", "cones", "white" or "spectrum".
        """
        (block,) = self.blocks(quantity, len(self))
        return block.popitem()[1]

    @property
    def _piece_size(self) -> int:
        bands = 1 if self.wavelengths is None else len(self.wavelengths)
        return max(1, PIECE_VALUES // (self.shape[0] * self.shape[1] * bands))

    def _blocks(self, quantities: tuple[str, ...], size: int) -> Iterator[Block]:
        block: Block = {}
        left, filled = len(self), 0
        for piece in self.pieces(quantities, min(size, self._piece_size)):
            used, available = 0, len(piece[quantities[0]])
            if not filled and available == min(size, left):
                left -= available
                yield piece
                continue
            while used < available:
                length = min(size, left)
                block = block or {name: _allocated((length, *piece[name].shape[1:])) for name in quantities}
                step = min(length - filled, available - used)
                for name in quantities:
                    block[name][filled : filled + step] = piece[name][used : used + step]
                used, filled = used + step, filled + step
                if filled == length:
                    yield block
                    block, filled, left = {}, 0, left - length


class Joined(Stimuli):
    """Several sets of one shape, one after another."""

    def __init__(self, parts: Sequence[Stimuli]) -> None:
        if len(shapes := {part.shape for part in parts}) > 1:
            raise InputError(f"Stimuli of different shapes cannot be joined: {sorted(shapes)}.")
        self.parts, self.shape = list(parts), parts[0].shape
        self.files = tuple(file for part in parts for file in part.files)
        self.quantities = tuple(name for name in QUANTITIES[:3] if all(name in part.quantities for part in parts))

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def scene_names(self) -> list[str]:
        return [name for part in self.parts for name in part.scene_names]

    @property
    def origin(self) -> Origin:
        origins, first = [], 0
        for part in self.parts:
            scene, row, column = part.origin
            origins.append((scene + first, row, column))
            first += len(part.scene_names)
        return Origin(*np.concatenate(origins, axis=1))

    @property
    def provenance(self) -> dict[str, Any]:
        parts = [part.provenance for part in self.parts]
        return {
            "sampling": "joined",
            "count": len(self),
            "shape": list(self.shape),
            "seed": parts[0]["seed"],
            "files": [file for part in parts for file in part["files"]],
            "assumptions": {file: assumed for part in parts for file, assumed in part["assumptions"].items()},
            "parts": parts,
        }

    @property
    def scene_units(self) -> list[str]:
        return [units for part in self.parts for units in part.scene_units]

    def varied(self, changes: Mapping[str, float]) -> "Joined":
        return Joined([part.varied(changes) for part in self.parts])

    def dequantised(self) -> "Joined":
        return Joined([part.dequantised() for part in self.parts])

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        for part in self.parts:
            yield from part.pieces(quantities, most)


class Selection(Stimuli):
    """Some samples of a set, in any order."""

    def __init__(self, whole: Stimuli, places: np.ndarray) -> None:
        self.whole, self.places = whole, places
        self.shape, self.quantities, self.wavelengths = whole.shape, whole.quantities, whole.wavelengths
        self.files = whole.files

    def __len__(self) -> int:
        return len(self.places)

    @property
    def scene_names(self) -> list[str]:
        return self.whole.scene_names

    @property
    def scene_units(self) -> list[str]:
        return self.whole.scene_units

    @property
    def origin(self) -> Origin:
        return Origin(*(values[self.places] for values in self.whole.origin))

    @property
    def provenance(self) -> dict[str, Any]:
        return selection_record(self.whole.provenance, self.places)

    def selected(self, places: np.ndarray) -> Stimuli:
        return Selection(self.whole, self.places[places])

    def varied(self, changes: Mapping[str, float]) -> Stimuli:
        return self.whole.varied(changes).selected(self.places)

    def dequantised(self) -> Stimuli:
        return self.whole.dequantised().selected(self.places)

    def pieces(self, quantities: tuple[str, ...], most: int) -> Iterator[Block]:
        increasing, order = np.unique(self.places, return_inverse=True)
        if np.array_equal(increasing, self.places):
            yield from self.whole.pieces_at(increasing, quantities, most)
            return
        # Samples are made scene by scene, so for another order they are all held.
        (held,) = self.whole.selected(increasing).blocks(quantities, len(increasing))
        for start in range(0, len(order), most):
            yield {name: values[order[start : start + most]] for name, values in held.items()}


def _allocated(shape: tuple[int, ...]) -> np.ndarray:
    require_memory({f"stimuli of shape {shape}": 8 * math.prod(shape)}, "Take them in smaller blocks.")
    return np.empty(shape)


def whole_number(what: str, value: Any, least: int) -> int:
    """An integer that is at least `least`."""
    if not hasattr(value, "__index__") or not least <= value < 2**63:
        raise InputError(f"The {what} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)


def patch_count(count: Any) -> int:
    """A number of patches. Their pixels are made a block at a time, but the places of all of them are held."""
    count = whole_number("number of patches", count, 1)
    require_memory({f"the places of {count:,} patches": PLACE_BYTES * count}, "Take fewer.")
    return count


def patch_shape(shape: Shape) -> tuple[int, int]:
    """Rows and columns, from a pair, the side of a square, or (n,) for n pixels in a row."""
    sides = [shape, shape] if np.ndim(shape) == 0 else [1, *np.ravel(shape).tolist()][-max(np.size(shape), 2) :]
    if len(sides) != 2:
        raise InputError(f"A patch has rows and columns, so {shape!r} is not a shape for one.")
    rows, columns = (whole_number("side of a patch", side, 1) for side in sides)
    if rows * columns > MAX_PIXELS:
        raise InputError(f"A patch of {rows}×{columns} is too large: the limit is {MAX_PIXELS:,} pixels.")
    return rows, columns
