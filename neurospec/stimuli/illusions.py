"""The classic illusions of brightness. Each has two targets of one luminance, of which people see one as lighter.

A figure is laid out in square cells, from the centre of the patch. `size` is a cell's side in degrees, rounded to
whole pixels so that the targets are exactly alike. By default it is the largest at which the figure fits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.patterns import about_mean, require_within
from neurospec.stimuli.sets import Shape, patch_shape


class Drawing(NamedTuple):
    modulation: np.ndarray  # from -1 for the darkest part to 1 for the lightest
    lighter: np.ndarray  # the target that looks lighter
    darker: np.ndarray


@dataclass(frozen=True)
class Illusion:
    draw: Callable[[np.ndarray, np.ndarray], Drawing]  # from each pixel's place, in cells, rightwards and upwards
    cells: tuple[int, int]  # the rows and columns that it needs

    def drawing(self, shape: Shape, samples_per_degree: float = 64, size: float | None = None) -> Drawing:
        """The figure and its targets."""
        rows, columns = patch_shape(shape)
        most = min(rows // self.cells[0], columns // self.cells[1])
        side = most if size is None else np.round(size * samples_per_degree)
        if not 2 <= side <= most:
            raise InputError(
                f"This illusion is {self.cells[0]}×{self.cells[1]} cells, each of at least 2 pixels. "
                f"With cells of {side:g} it cannot be drawn in {rows}×{columns} pixels."
            )
        down, across = np.indices((rows, columns)) + 0.5
        return self.draw((across - columns // 2) / side, (rows // 2 - down) / side)

    def __call__(
        self,
        shape: Shape,
        samples_per_degree: float = 64,
        *,
        size: float | None = None,
        contrast: float = 0.8,
        mean: float = 0.5,
    ) -> np.ndarray:
        """Draw the illusion.

        Args:
            shape: The rows and columns of the image, or one number for a square.
            samples_per_degree: The pixels in a degree of visual angle.
            size: The side of one square of the figure's grid, in degrees. It is rounded to whole pixels. By default it
                is the largest at which the figure fits.
            contrast: The Michelson contrast between the lightest and darkest parts, from 0 to 1.
            mean: The luminance halfway between those parts, relative to white.

        Returns:
            The luminance, with the axes (row, column).

        Example:
            >>> from neurospec.stimuli import PATTERNS
            >>> PATTERNS["simultaneous_contrast"]((12, 24))[6, [0, 6, 17, 23]].round(3).tolist()
            [0.1, 0.5, 0.5, 0.9]
        """
        require_within("contrast", contrast, 0, 1)
        return about_mean(mean, contrast * self.drawing(shape, samples_per_degree, size).modulation)


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low < values) & (values < high)


def _stripes(distance: np.ndarray) -> np.ndarray:
    """Light from 0 to 1, dark from 1 to 2, and so on."""
    return 1 - 2 * (np.floor(distance) % 2)


def _with_grey(background: np.ndarray, lighter: np.ndarray, darker: np.ndarray) -> Drawing:
    return Drawing(np.where(lighter | darker, 0.0, background), lighter, darker)


def _simultaneous_contrast(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A square on black looks lighter than one on white."""
    squares = _between(abs(x), 2, 4) & (abs(y) < 1)
    return _with_grey(np.sign(x), squares & (x < 0), squares & (x > 0))


def _whites_illusion(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A patch of a black bar looks lighter than one of a white bar, though more of its border is white."""
    patches = _between(abs(x), 2, 3) & (abs(y) < 1.5)
    return _with_grey(_stripes(x), patches & (x < 0), patches & (x > 0))


def _grating_induction(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A uniform strip across a grating looks lighter where it crosses the dark bars."""
    strip, wave = abs(y) < 0.5, np.sin(np.pi * x / 4)
    middle = strip & (abs(x) < 4)
    return Drawing(np.where(strip, 0.0, wave), middle & (x < 0), middle & (x > 0))


def _benary_cross(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A triangle cut out of a black cross looks lighter than one in its corner. Each has black along two sides."""
    cross = ((abs(x) < 7) & (abs(y) < 2)) | ((abs(x) < 2) & (abs(y) < 7))
    in_corner = (x < -2) & (y > 2) & (y - x < 4 + 2 * np.sqrt(2))
    in_arm = (y < 2) & (y > abs(x - 4.5) + 1e-9)  # a pixel's centre can lie on the slanted edge
    return _with_grey(np.where(cross, -1.0, 1.0), in_arm, in_corner)


def _bullseye(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A square whose nearest thin ring is white looks lighter than one whose nearest is black."""
    distance = np.maximum(abs(abs(x) - 5), abs(y))
    rings = np.where(distance < 5, np.sign(x) * _stripes(distance), 0.0)
    return _with_grey(rings, (distance < 1) & (x < 0), (distance < 1) & (x > 0))


def _cornsweet(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A plateau looks lighter on the light side of a sharp edge whose two sides fade away."""
    plateaus = _between(abs(x), 2, 4) & (abs(y) < 1)
    return Drawing(np.sign(x) * np.maximum(1 - abs(x) / 2, 0) ** 2, plateaus & (x > 0), plateaus & (x < 0))


def _mach_bands(x: np.ndarray, y: np.ndarray) -> Drawing:
    """Where a ramp meets its light plateau, a band looks lighter than the rest of the plateau."""
    middle = abs(y) < 1
    return Drawing(np.clip(x / 2, -1, 1), _between(x, 2, 3) & middle, _between(x, 6, 7) & middle)


def _chevreul(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A step of a staircase looks lighter beside the darker step."""
    edges = _between(abs(x), 1, 2) & (abs(y) < 1)
    return Drawing(np.clip(np.round(x / 4), -2, 2) / 2, edges & (x < 0), edges & (x > 0))


def _hermann_grid(x: np.ndarray, y: np.ndarray) -> Drawing:
    """A white street between black blocks looks lighter than a crossing."""
    streets = (np.floor(x) % 4 == 3) | (np.floor(y) % 4 == 0)
    row = _between(y, 0, 1)
    return Drawing(np.where(streets, 1.0, -1.0), _between(x, 1, 2) & row, _between(x, -1, 0) & row)


ILLUSIONS = {
    "simultaneous_contrast": Illusion(_simultaneous_contrast, (6, 12)),
    "whites_illusion": Illusion(_whites_illusion, (6, 10)),
    "grating_induction": Illusion(_grating_induction, (6, 16)),
    "benary_cross": Illusion(_benary_cross, (16, 16)),
    "bullseye": Illusion(_bullseye, (10, 20)),
    "cornsweet": Illusion(_cornsweet, (4, 10)),
    "mach_bands": Illusion(_mach_bands, (4, 20)),
    "chevreul": Illusion(_chevreul, (4, 20)),
    "hermann_grid": Illusion(_hermann_grid, (12, 12)),
}
