"""Synthesised images beside their reference."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurospec.plots.style import log_axis, styled
from neurospec.synthesis import Eigendistortions, Mad, Metamer, Synthesis
from neurospec.synthesis.competition import CONTESTS, START
from neurospec.synthesis.results import REFERENCE

__all__ = ["plot_synthesis"]

PANEL_INCHES = 2.4
MOST_ACROSS = 8
UNCONVERGED = "\nnot converged"


@styled
def plot_synthesis(found: Synthesis) -> Figure:
    """Draw synthesised images beside their reference. Any image whose search did not converge is labelled so.

    Args:
        found: a result of `eigendistortions`, `metamer` or `mad` in `neurospec.synthesis`.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> from neurospec.synthesis import eigendistortions
        >>> found = eigendistortions(neurospec.load("on_off"), "lgn", "reference.png", least=0)  # doctest: +SKIP
        >>> figure = plot_synthesis(found)  # doctest: +SKIP
    """
    if isinstance(found, Eigendistortions):
        figure = _of_distortions(found)
    elif isinstance(found, Metamer):
        figure = _of_metamer(found)
    else:
        assert isinstance(found, Mad)
        figure = _of_competition(found)
    figure.suptitle(f"{found.model.name}: {', '.join(found.nodes)}")
    return figure


def _of_distortions(found: Eigendistortions) -> Figure:
    """Each distorted image, above its distortion at full contrast. Of many, those at the two ends are shown."""
    places = list(range(len(found.names)))
    places = places if len(places) <= MOST_ACROSS else places[: MOST_ACROSS // 2] + places[-MOST_ACROSS // 2 :]
    figure, (above, below) = _grid(found, 2, 1 + len(places))
    show_codes(above[0], found.codes[REFERENCE], REFERENCE)
    below[0].set_axis_off()
    for place, top, bottom in zip(places, above[1:], below[1:], strict=True):
        name = found.names[place]
        numbers, (end, _, rank) = found.findings["distortions"][name], name.partition("_")
        title = f"{end} visible" + f", no. {rank}" * bool(rank)
        show_codes(top, found.codes[name], f"{title}\ndistance {numbers['distance']:.3g}")
        value = f"eigenvalue {numbers['eigenvalue']:.3g}" + UNCONVERGED * (not numbers["converged"])
        show_change(bottom, found.vectors[place].reshape(found.picture.light.shape), value)
    return figure


def _of_metamer(found: Metamer) -> Figure:
    figure, ((first, second, third, course),) = _grid(found, 1, 4)
    reference, error = found.codes[REFERENCE], max(found.errors.values())
    show_codes(first, reference, REFERENCE)
    show_codes(second, found.found, f"metamer, error {error:.2%}" + UNCONVERGED * (not found.converged))
    show_change(third, found.found - reference, f"difference, up to {np.abs(found.found - reference).max():.2g}")
    course.plot(np.arange(1, len(found.history) + 1), found.history)
    course.axhline(found.options["tolerance"], color="grey", linestyle=":")
    course.set(xlabel="step", ylabel="error")
    log_axis(course, "y")
    course.set_ylim(10 ** np.floor(np.log10(found.options["tolerance"] / 2)), None)
    return figure


def _of_competition(found: Mad) -> Figure:
    """In each row, one measure finds the two images on the right equally far from the reference."""
    figure, rows = _grid(found, 2, 3)

    def numbers(name: str) -> str:
        return "\n".join(
            f"{label} {value:.3g}" for label, value in zip(found.labels, found.measures[name], strict=True)
        )

    show_codes(rows[0, 0], found.codes[REFERENCE], REFERENCE)
    show_codes(rows[1, 0], found.codes[START], f"{START}\n{numbers(START)}")
    for name, (changed, worse) in CONTESTS.items():
        title = f"{'worst' if worse else 'best'} by {found.labels[changed]}\n{numbers(name)}"
        is_converged = found.is_held[name] and found.is_settled[name]
        show_codes(rows[changed, 1 + worse], found.codes[name], title + UNCONVERGED * (not is_converged))
    return figure


def show_codes(axes: Axes, codes: np.ndarray, title: str) -> None:
    """Draw (channel, row, column) of sRGB codes from 0 to 1."""
    axes.imshow(np.moveaxis(codes, 0, -1), "gray", vmin=0, vmax=1, interpolation="auto")
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()


def show_change(axes: Axes, change: np.ndarray, title: str) -> None:
    """Draw a signed (channel, row, column) about mid-grey, at full contrast."""
    show_codes(axes, 0.5 + 0.5 * change / (np.abs(change).max() or 1), title)


def _grid(found: Synthesis, down: int, across: int) -> tuple[Figure, np.ndarray]:
    rows, columns = found.picture.light.shape[1:]
    height = 0.55 + PANEL_INCHES * float(np.clip(rows / columns, 0.4, 1.5))
    figure = Figure(figsize=(PANEL_INCHES * across, 0.3 + height * down))
    return figure, figure.subplots(down, across, squeeze=False)
