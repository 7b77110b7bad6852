"""Fig. 4: does the Wilson-Cowan network settle on the response of divisive normalisation?"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from neurospec.analysis.calibration import calibrate
from neurospec.analysis.comparison import compare
from neurospec.analysis.intervals import of_mean
from neurospec.errors import DivergenceError, NumericalError, OscillationError
from neurospec.experiments.claims import CONTRADICTED, HOLDS, Claim, Finding
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.setting import PAPER_SPEC, Setting, groups_of
from neurospec.model import Model, load, loads
from neurospec.plots.panels import Curve, Curves, plot_curves
from neurospec.stimuli import Stimuli
from neurospec.uncertainty import Measured

PATCHES, TIME_CONSTANTS = 35, 12
STEP_COUNTS = (800, 3200)  # a stiff network needs the shorter steps
ON_PUBLISHED_GAINS = """
extends = "retina_v1_published"
[nodes.wc]
use = "wilson_cowan"
inputs = { r = "v1" }
equivalent_to = { node = "dn", mapping = "first_order" }
parameters.xhat = { scale = [1], measure = "abs(dn)" }
"""

SETTLES = Claim(
    "settles", "Euler integration of the Wilson-Cowan network converges", "shown in a figure",
    "log10 of the last update's relative energy over the first's", below=-6,
)  # fmt: skip
MATCHES = Claim(
    "matches_dn", "The network converges to the response of divisive normalisation", "shown in a figure",
    "Energy of the difference, in % of that of dn", below=1,
)  # fmt: skip
BEATS_NULL = Claim(
    "beats_null", "The network is nearer to divisive normalisation than no interaction is",
    "implied, not measured", "Its mismatch minus the null's, in points", below=0,
)  # fmt: skip


def convergence(setting: Setting, out: Outcome) -> None:
    patches = setting.patches(setting.sizes.costly_patches)
    try:
        own, null, excess = _mismatches(setting.model, setting.node, patches)
    except (DivergenceError, OscillationError) as error:
        out.findings[SETTLES.name] = Finding(SETTLES, {}, CONTRADICTED, str(error))
        out.missing = f"Node {setting.node!r} has no steady state to compare."
        return
    out.judge(MATCHES, own)
    out.judge(BEATS_NULL, excess)

    def variant(model: Model, *fitted: str) -> Callable[[], list[Measured]]:
        return lambda: _mismatches(calibrate(model, patches, fitted).model, "wc", patches)

    out.tabulate_variants(
        "fig4_variants",
        "Mismatch with dn at the steady state, in %. The null is each unit's own energy with the best gain for each "
        f"band. Every row but the first is a variant of {PAPER_SPEC}, with what it measures taken from these patches.",
        ["Variant", "Mismatch", "Null", "Difference"],
        {
            f"{setting.model.name}, as it is": lambda: [own, null, excess],
            "Gains from these scenes": variant(load(PAPER_SPEC)),
            "Weaker normalisation (β = 16)": variant(load(PAPER_SPEC, {"dn.beta": 16})),
            "Stronger normalisation (β = 1)": variant(load(PAPER_SPEC, {"dn.beta": 1})),
            "The authors' gains": variant(loads(ON_PUBLISHED_GAINS)),
            "Operating-point mapping": variant(load(PAPER_SPEC, {"wc.equivalent_to.mapping": "operating_point"})),
            "Fitted mapping": variant(load("retina_v1_wc_fitted", {"dn.beta": 4})),
        },
    )
    if (time_constant := time_constant_of(setting, out)) is None:
        return
    for count in STEP_COUNTS:
        with suppress(NumericalError), np.errstate(all="ignore"):
            _integrate(setting, out, null, float(f"{TIME_CONSTANTS * time_constant / count:.2g}"), count)
        if out.finding(SETTLES).outcome == HOLDS:
            return
    why = f"The network settles, but {count:,} Euler steps cannot show it: it is too stiff, or it starts at rest."
    out.leave_untested(SETTLES, why)


def time_constant_of(setting: Setting, out: Outcome) -> float | None:
    """Of the interaction's slowest mode, so that durations suit a network of any speed. If none, `out` says why."""
    if not setting.model.graph.node(setting.node).states:
        out.missing = f"Node {setting.node!r} has no dynamics to follow."
        return None
    found = float(np.median(setting.model.stability(setting.node, setting.patches(3), count=1).time_constant))
    if math.isinf(found):
        out.missing = f"The slowest mode of {setting.node!r} does not decay, so it has no time constant to go by."
        return None
    return found


def _mismatches(model: Model, node: str, patches: Stimuli) -> list[Measured]:
    found = compare([(model, "dn"), (model, node)], patches, stability_samples=0, compile="long")
    assert found.null
    own, null = list(found.rows.values())[1].mismatch.by_sample, found.null.by_sample
    groups = None if found.blank else groups_of(patches)
    return [of_mean(100 * values, groups) for values in (own, null, own - null)]


def _integrate(setting: Setting, out: Outcome, null: Measured, step: float, count: int) -> None:
    patches, node = setting.patches(PATCHES), setting.node
    steps = np.unique(np.geomspace(1, count, 30).round().astype(int))
    kept = np.union1d(steps - 1, steps)
    options = {"time": step * kept, "method": "euler", "step": step, "precision": "double"}
    result = setting.model.simulate(patches, [node, "dn"], compile="long", **options)
    course, target = result.arrays[node], result.arrays["dn"][:, None]
    after, before = (course[:, np.searchsorted(kept, places)] for places in (steps, steps - 1))
    update, difference = _energy(after - before) / _energy(after), _energy(after - target) / _energy(target)
    fall = np.maximum(update[:, -1], np.finfo(float).eps ** 2) / update[:, 0]
    out.judge(SETTLES, of_mean(np.log10(fall), groups_of(patches)))
    if not np.isfinite(fall).all():
        return

    def spread(values: np.ndarray) -> Curve:
        mean, reach = values.mean(axis=0), 3 * values.std(axis=0, ddof=1)
        return Curve(steps, mean, (mean - reach, mean + reach))

    beside_null = {node: spread(difference), "null": Curve(steps, np.full(len(steps), null.value / 100))}
    across = f"Euler steps of {step:g}"
    panels = [
        Curves("Update", across, "relative energy", {node: spread(update)}, log="xy"),
        Curves("Difference from dn", across, "relative energy", beside_null, log="xy"),
    ]
    caption = f"From the node's initial state, for {TIME_CONSTANTS} time constants of its slowest mode. "
    caption += f"Mean ± 3 sd over {PATCHES} patches; the band runs off the axis where it is below 0."
    out.draw("fig4", plot_curves(panels), caption)


def _energy(values: np.ndarray) -> np.ndarray:
    return np.square(values).sum(axis=-1)


CONVERGENCE = Experiment(("fig4",), "Fig. 4: convergence", convergence, (SETTLES, MATCHES, BEATS_NULL), effort=15)
