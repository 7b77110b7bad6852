"""What the paper left open: redundancy while the network settles, and under other interactions."""

from itertools import pairwise

from neurospec.analysis.intervals import in_bits
from neurospec.analysis.redundancy import along_layers, in_time, less, since_start
from neurospec.analysis.windows import Window
from neurospec.errors import NeurospecError
from neurospec.experiments.claims import Claim
from neurospec.experiments.convergence import time_constant_of
from neurospec.experiments.experiment import Cell, Experiment, Outcome
from neurospec.experiments.setting import PAPER_SPEC, Setting
from neurospec.information import Estimate
from neurospec.model import Model, load
from neurospec.plots.panels import Curves, curve_of, plot_curves, plot_intervals
from neurospec.spec.library import shipped_specs

WINDOW, TIME_CONSTANTS = Window("sparse", 12), 4
UNIT = "bits a coefficient"

FALLS_IN_TIME = Claim(
    "falls_in_time", "Total correlation falls as the network settles", "left for future work",
    f"Change over {TIME_CONSTANTS} time constants, in {UNIT}", below=0,
)  # fmt: skip
BEATS_NONE = Claim(
    "removes_more_than_none", "Both interactions remove more redundancy than no interaction", "not measured",
    f"Total correlation removed from v1, in {UNIT}", above=0,
)  # fmt: skip


def over_time(setting: Setting, out: Outcome) -> None:
    if (time_constant := time_constant_of(setting, out)) is None:
        return
    patches, samples = setting.patches(setting.sizes.costly_patches), setting.sizes.windows
    duration = float(f"{TIME_CONSTANTS * time_constant:.2g}")
    rows = in_time(setting.model, patches, setting.node, duration, WINDOW, samples=samples, seed=setting.seed)
    times, totals = [row.time or 0.0 for row in rows], [in_bits(row.per_coefficient) for row in rows]
    changes = list(map(in_bits, since_start(rows)))
    out.judge(FALLS_IN_TIME, changes[-1])
    if rows[0].per_coefficient is None:
        why = 'The response at the start has no total correlation. Start the state from its input: initial.x = "e".'
        out.leave_untested(FALLS_IN_TIME, why)
    across = "time (the node's own unit)"
    panels = [
        Curves("Total correlation", across, UNIT, {"": curve_of(times, totals)}, marker="o"),
        Curves("Change since the start", across, UNIT, {"": curve_of(times, changes)}, marker="o"),
    ]
    out.draw("time", plot_curves(panels), f"{setting.node} in {WINDOW} windows, with 95% intervals.")
    header = ["Time", "Total correlation", "Change since the start"]
    out.tabulate("time", f"In {UNIT}.", header, zip(times, totals, changes, strict=True))
    out.notes += [f"At time {row.time:g}: {row.note}" for row in rows if row.note and (row.time or row.per_coefficient)]


def ranking(setting: Setting, out: Outcome) -> None:
    patches, own = setting.patches(setting.sizes.costly_patches), setting.interaction
    nodes = {name: (load(name), "interaction") for name in shipped_interactions()}
    nodes |= {f"{spec}:{node}": (load(spec), node) for spec, node in OTHERS} | {own: (setting.model, setting.node)}
    nodes[own_dn := f"{setting.model.name}:dn"] = setting.model, "dn"

    def total(model: Model, node: str) -> Estimate | None:
        samples = setting.sizes.windows
        (row,) = along_layers(model, patches, node, WINDOW, samples=samples, white_noise=False, seed=setting.seed)
        return row.per_coefficient

    shipped_v1, own_v1 = total(load(PAPER_SPEC), "v1"), total(setting.model, "v1")

    def removed(model: Model, node: str) -> Estimate | None:
        return less(own_v1 if model is setting.model else shipped_v1, total(model, node))

    found = {}
    for name, (model, node) in nodes.items():
        try:
            if estimate := removed(model, node):
                found[name] = estimate
            else:
                out.notes.append(f"{name} has no rank, since its total correlation could not be estimated.")
        except NeurospecError as error:
            out.notes.append(f"{name} has no rank. {error}")
    out.judge(BEATS_NONE, {"dn": in_bits(found.get(own_dn)), setting.node: in_bits(found.get(own))})
    order = sorted(found, key=lambda name: -found[name].bits)
    leads: list[Cell] = [in_bits(found[a] - found[b]) for a, b in pairwise(order)]
    values = {name: in_bits(found[name]) for name in order}
    caption = f"Total correlation removed from v1 in {WINDOW} windows, in {UNIT}. Every interval is paired by scene."
    out.draw("ranking", plot_intervals(values, f"total correlation removed ({UNIT})"), caption)
    out.notes.append(
        "Having no interaction removes exactly nothing, so its row shows the estimator's own error. A window's total "
        "correlation also falls where responses fold or take in units outside it, so a high rank is not a better code."
    )
    rows = zip(order, values.values(), [*leads, ""], strict=False)
    out.tabulate("ranking", caption, ["Interaction", "Removed", "Lead over the next"], rows)


def shipped_interactions() -> list[str]:
    return [name for name, path in shipped_specs().items() if path.parent.name == "interactions"]


OTHERS = (
    (PAPER_SPEC, "dn"), (PAPER_SPEC, "wc"), ("retina_v1_wc_fitted", "dn"), ("retina_v1_wc_fitted", "wc"),
    ("retina_v1_published", "dn"),
)  # fmt: skip
OVER_TIME = Experiment(("time",), "Total correlation over time", over_time, (FALLS_IN_TIME,), effort=12)
RANKING = Experiment(("ranking",), "The interactions, ranked", ranking, (BEATS_NONE,), effort=30)
