"""The figure of `neurospec info transmitted`."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from neurospec.plots.style import log_axis, panel_grid, styled
from neurospec.transmission.bounds import Transmitted
from neurospec.transmission.fisher import MeanFisher

__all__ = ["plot_transmission"]


@styled
def plot_transmission(by_count: Mapping[int, Transmitted], fisher: MeanFisher | None = None) -> Figure:
    """Draw the bounds on transmitted information against the number of stimuli, with bars of two standard errors.

    Args:
        by_count: results of `Model.transmitted_information`, by the number of stimuli that each used.
        fisher: a result of `neurospec.transmission.fisher.mean_fisher_information`. It adds a histogram of the Fisher
            information at each stimulus.

    Returns:
        The figure.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('inputs.u.shape = [2]\\nnodes.n.equations = "out = u + normal()"')
        >>> stimuli = np.random.default_rng(0).standard_normal((800, 2))
        >>> found = {n: model.transmitted_information("n", stimuli[:n]) for n in (200, 800)}  # doctest: +SKIP
        >>> figure = plot_transmission(found)  # doctest: +SKIP
    """
    positive = fisher.values[fisher.values > 0] if fisher else np.empty(0)
    figure, panels = panel_grid(1 + bool(len(positive)), 2, 2.8)
    counts = np.array(sorted(by_count))
    for name in ("upper", "lower"):
        bits, errors = np.transpose(
            [(one.bits, one.standard_error) for one in (getattr(by_count[n], name) for n in counts)]
        )
        panels[0].errorbar(counts, bits, 2 * errors, fmt=".-", capsize=2, label=f"{name} bound")
    panels[0].plot(counts, np.log2(counts), ":", color="0.5", label="log₂ of the count", scaley=False)
    panels[0].set(xlabel="stimuli", ylabel="transmitted information (bits)")
    panels[0].legend()
    log_axis(panels[0], "x")
    if fisher and len(positive):
        panels[1].hist(
            np.log10(positive), bins=20, range=(np.log10(positive.min()) - 0.1, np.log10(positive.max()) + 0.1)
        )
        panels[1].set(xlabel=f"log₁₀ Fisher information about\none value of {fisher.wrt}", ylabel="stimuli")
    return figure
