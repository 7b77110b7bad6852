"""How a model's fixed points move, appear and change their stability as one parameter varies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.analysis.bifurcation.atlas import MOST_BRANCHES, Atlas, Path
from neurospec.analysis.bifurcation.curve import Curve
from neurospec.analysis.bifurcation.cycles import Cycles, find_cycles
from neurospec.analysis.bifurcation.following import Follower
from neurospec.analysis.bifurcation.points import new_search, reached, search_notes, summarised
from neurospec.analysis.bifurcation.search import Found, Search, joined
from neurospec.analysis.bifurcation.system import System, two_numbers
from neurospec.calculus.spectrum import padded
from neurospec.calculus.stability import Stability
from neurospec.errors import ConvergenceError, InputError
from neurospec.simulation.simulator import Simulator

if TYPE_CHECKING:
    import pandas

STEP, LARGE_STEP = 0.0203, 0.0811  # as a share of the range
SEARCHED = (0, 1, 0.513, 0.257, 0.761, 0.131, 0.383, 0.637, 0.887)  # shares of the range, not round ones
EARLY_ENDS = {
    "lost": "could not be followed past {}: the drift may jump there, or have no value or an infinite slope",
    "length": "was left at {}, after too many steps",
    "stop_after": "was not followed past {}; raise stop_after to go on",
}


@dataclass(frozen=True)
class Branch(Stability):
    """Points along one curve of fixed points, in order, with its bifurcations among them."""

    values: np.ndarray  # of the parameter
    states: dict[str, np.ndarray]  # by `node.state`, with the points first
    is_bifurcation: np.ndarray
    # Why each end stops: "range", "closed" (a loop), "unbounded", "within", "stop_after", "lost" or "length".
    ends: tuple[str, str]


class Diagram:
    """The result of `continuation`.

    Attributes:
        parameter: the key of the parameter, and `span` its range.
        branches: the curves of fixed points.
        bifurcations: a table, in order of `value`. Its `kind` is "fold", "hopf", "branch" or "kink".
        notes: sentences on whatever was left out or cut short.
    """

    def __init__(self, atlas: Atlas, notes: Sequence[str]) -> None:
        self._atlas, system = atlas, atlas.system
        self.parameter, self.span = str(system.key), tuple(map(float, atlas.curve.span))
        self.branches = [_branch(system, path) for path in atlas.paths]
        self.bifurcations = _table(atlas)
        self.notes = (*notes, *self._early_ends())

    def __repr__(self) -> str:
        table = self.bifurcations.to_string() if len(self.bifurcations) else "No bifurcation was found."
        return "\n".join([table, *self.notes])

    @cached_property
    def cycles(self) -> Cycles:
        """The extent and the period of stable oscillations, from simulations that run when this is first read."""
        with np.errstate(all="ignore"):
            return find_cycles(self._atlas)

    def _early_ends(self) -> list[str]:
        notes = [
            f"Branch {index} {EARLY_ENDS[end].format(f'{self.parameter} = {value:.6g}')}."
            for index, branch in enumerate(self.branches)
            for end, value in zip(branch.ends, branch.values[[0, -1]], strict=True)
            if end in EARLY_ENDS
        ]
        if self._atlas.is_full:
            notes.append(f"Only {MOST_BRANCHES} branches were followed, and there are more. Narrow them with within.")
        return notes


def continuation(
    model: Simulator,
    parameter: str,
    span: Sequence[float],
    node: str | None = None,
    stimulus: Any = None,
    *,
    within: Mapping[str, Sequence[float]] | None = None,
    step: float | None = None,
    stop_after: int | None = None,
    starts: int | None = None,
    seed: int = 0,
    on_step: Callable[[int], None] = lambda points: None,
) -> Diagram:
    """Follow stable and unstable fixed points as a parameter varies, and locate their bifurcations.

    Args:
        model: a loaded spec.
        parameter: the key of one number, such as "populations.P" or "wc.G.space".
        span: its first and last value. A large system is followed from its steady state at the first.
        node: a dynamical node, by default the last. Dynamical nodes that feed it are part of the system.
        stimulus: one sample, in any form that `simulate` takes, if the model has inputs.
        within: the range of each state to keep to, as in {"x": (0, 6.3)}. By default there is no bound.
        step: the longest step, as a share of the range. By default 0.02, or 0.08 for more than 400 states.
        stop_after: leave a branch after so many bifurcations. By default never, or after 1 for more than 400 states.
        starts: how many random starts each round of the search for branches has, at each value that is searched.
        seed: seeds the starts.
        on_step: called with 1 for each point that is found.

    >>> import neurospec
    >>> model = neurospec.load("wilson_cowan_oscillator")
    >>> diagram = continuation(model, "populations.P", (1.15, 2.4), starts=4)
    >>> list(diagram.bifurcations.kind)
    ['hopf']
    """
    first, last = span = two_numbers(span, parameter).tolist()
    if step is not None and not 1e-3 <= step <= 0.25:
        raise InputError(f"The step is a share of the range from 0.001 to 0.25, not {step}.")
    if stop_after is not None and stop_after < 1:
        raise InputError(f"stop_after is at least 1, not {stop_after}.")
    if parameter in model.numbers and model.numbers[parameter].axis is not None:
        raise InputError(f"{parameter} is not one number. Multiply it by a new parameter, and vary that.")
    System(model.with_parameters({parameter: last}), node, stimulus, parameter)  # both ends must be valid
    system = System(model.with_parameters({parameter: first}), node, stimulus, parameter)
    search = new_search(system, within, starts, seed)
    with np.errstate(all="ignore"):
        seeds = _seeds(search, span) if system.is_small else reached(system, span)
        search.require_some(seeds)
        if not len(seeds.states):
            raise ConvergenceError(f"No fixed point was found for {parameter} from {first:g} to {last:g}.")
        longest = step or (STEP if system.is_small else LARGE_STEP)
        follower = Follower(Curve(system, span, seeds), search.limits, longest, on_step)
        atlas = Atlas(follower, stop_after or (None if system.is_small else 1))
        atlas.explore(np.c_[seeds.states, seeds.values])
        return Diagram(atlas, search_notes(search))


def _seeds(search: Search, span: Sequence[float]) -> Found:
    values = [float(np.interp(share, (0, 1), span)) for share in SEARCHED]
    found = search.at(values)
    if search.is_unfinished and np.isinf(search.limits).all() and len(found.states) > MOST_BRANCHES * len(values):
        found = search.narrow(found, 4 * len(values))  # they may go on for ever, as those of sin(x) do
    found = found[np.argsort(np.abs(found.values - span[0]), kind="stable")]
    return joined([found, search.between(span, found)]) if search.system.takes_many_values else found


def _branch(system: System, path: Path) -> Branch:
    places = np.array([point.place for point in path.points])
    marked = np.array([any(point is crossing.point for crossing in path.crossings) for point in path.points])
    roots = padded([point.roots for point in path.points])
    return Branch(roots, places[:, -1], system.fields(places[:, :-1]), marked, path.ends)


def _table(atlas: Atlas) -> "pandas.DataFrame":
    import pandas

    found = sorted(atlas.bifurcations(), key=lambda pair: pair[1].point.value)
    crossings = [crossing for _, crossing in found]
    places = np.reshape([crossing.point.place for crossing in crossings], (len(found), atlas.system.size + 1))
    columns = {
        "kind": [crossing.kind for crossing in crossings],
        "value": places[:, -1],
        "branch": np.array([index for index, _ in found], int),
        "modes": np.array([max(crossing.modes, 1) for crossing in crossings], int),
        "period": np.array([2 * np.pi / (crossing.frequency or np.nan) for crossing in crossings]),
    }
    return pandas.DataFrame(columns | summarised(atlas.system.fields(places[:, :-1])))
