"""How a model's fixed points move, appear and change their stability as one parameter varies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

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
from neurospec.errors import ConvergenceError, InputError, option
from neurospec.simulation.simulator import Simulator

if TYPE_CHECKING:
    import pandas

AnyModel = TypeVar("AnyModel", bound=Simulator)
STEP, LARGE_STEP = 0.0203, 0.0811  # as a share of the range
SEARCHED = (0, 1, 0.513, 0.257, 0.761, 0.131, 0.383, 0.637, 0.887)  # shares of the range, not round ones
EARLY_ENDS = {
    "lost": "could not be followed past {place}: the drift may jump there, or have no value or an infinite slope",
    "length": "was left at {place}, after too many steps",
    "stop_after": "was not followed past {place}; raise {stop_after} to go on",
}


@dataclass(frozen=True)
class Branch(Stability):
    """One continuous curve of fixed points, as a sequence of points. `is_stable` says which are stable.

    Attributes:
        values: the value of the parameter at each point.
        eigenvalues: the eigenvalues of the Jacobian, with the shape (point, eigenvalue) and the greatest real part
            first. With delays, they are the leading roots of the characteristic equation. If one point has fewer than
            another, its row is filled with `-inf`.
        states: the value of each state by its name, `node.state`, with the points along the first axis.
        is_bifurcation: for each point, whether it is a bifurcation.
        ends: why the branch stops at each of its two ends. It reached the end of the parameter's "range", "closed"
            into a loop, grew "unbounded", left the bounds given as "within", or met the limit "stop_after". Or else it
            was "lost" because no further step succeeded, or reached its greatest "length" in steps.
    """

    values: np.ndarray
    states: dict[str, np.ndarray]
    is_bifurcation: np.ndarray
    ends: tuple[str, str]


class Diagram:
    """A bifurcation diagram, as `continuation` returns it.

    Attributes:
        parameter: the key of the parameter that was varied.
        span: the first and the last value of that parameter.
        branches: the curves of fixed points, each as a `Branch`.
        bifurcations: a pandas table with a row for each bifurcation, in order of the parameter's `value`. Its `kind`
            is "fold", "hopf", "branch" or "kink". `branch` is an index into `branches`. `modes` counts the eigenvalues,
            or complex pairs, that cross together. `period` is that of the oscillation that begins at a Hopf point. The
            other columns give the state, as a root mean square where it has several units.
        notes: sentences that say what was left out or cut short.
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
        """The stable oscillations along the diagram. They are simulated when this attribute is first read."""
        with np.errstate(all="ignore"):
            return find_cycles(self._atlas)

    def _early_ends(self) -> list[str]:
        stop_after, within = option("stop_after", "--stop-after"), option("within=...", "--within")
        notes = [
            f"Branch {index} {EARLY_ENDS[end].format(place=f'{self.parameter} = {value:.6g}', stop_after=stop_after)}."
            for index, branch in enumerate(self.branches)
            for end, value in zip(branch.ends, branch.values[[0, -1]], strict=True)
            if end in EARLY_ENDS
        ]
        if self._atlas.is_full:
            notes.append(f"Only {MOST_BRANCHES} branches were followed, and there are more. Narrow them with {within}.")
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
    """Follow a model's fixed points, both stable and unstable, as a parameter varies, and locate the bifurcations.

    A system of more than 400 states counts as large. Only one of its branches is followed, from the state at which a
    simulation settles at the first value of the parameter.

    Args:
        model: a model with dynamics that depend on neither time nor noise.
        parameter: the key of one number in the spec, such as "populations.P" or "wc.G.space". It may also be the
            name of an input that is one number.
        span: the first and the last value of the parameter.
        node: the node to analyse. By default it is the last node with dynamics. Any dynamical nodes that feed it are
            analysed with it, as one system.
        stimulus: if the model has inputs, one sample of them, in any form that `Model.simulate` takes.
        within: the range to keep to for each of some states, as in `{"x": (0, 6.3)}`. By default there are no bounds.
        step: the longest step along a branch, as a fraction of the span. The default is 0.02, or 0.08 for a large
            system.
        stop_after: the number of bifurcations after which to leave a branch. By default there is no limit, except that
            a large system stops after one.
        starts: the number of random starting states in each round of the search for branches.
        seed: the seed for the random starts.
        on_step: a function that is called with 1 for each point that is found, to show progress.

    Returns:
        The diagram, with its `branches` and a table of its `bifurcations`.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('nodes.n = { equations = "dx/dt = drive + x - x**3", parameters.drive = 0 }')
        >>> diagram = neurospec.continuation(model, "n.drive", (-1, 1))
        >>> diagram.bifurcations[["kind", "value", "n.x"]].round(3)
           kind  value    n.x
        0  fold -0.385  0.577
        1  fold  0.385 -0.577
    """
    first, last = span = two_numbers(span, parameter).tolist()
    if step is not None and not 1e-3 <= step <= 0.25:
        raise InputError(f"The step is a share of the range from 0.001 to 0.25, not {step}.")
    if stop_after is not None and stop_after < 1:
        raise InputError(f"{option('stop_after', '--stop-after')} is at least 1, not {stop_after}.")
    if parameter in model.graph.inputs and parameter not in model.numbers:
        model, parameter = input_as_parameter(model, parameter, first)
        stimulus = stimulus if model.graph.inputs else None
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


def input_as_parameter(model: AnyModel, name: str, value: float) -> tuple[AnyModel, str]:
    """The model in which an input is a parameter of the node that reads it, and that parameter's key."""
    nodes = model.graph.nodes.values()
    keys = [f"{node.name}.{own}" for node in nodes for own, source in node.inputs.items() if source == name]
    if model.spec.document.inputs[name].shape or model.spec.document.inputs[name].channels:
        raise InputError(f"The input {name} is not one number. Multiply it by a new parameter, and vary that.")
    if len(keys) != 1 or not keys[0].endswith(f".{name}"):
        raise InputError(f"To vary {name}, move it from the spec's inputs to its shared parameters.")
    return model.with_parameters({keys[0]: value}), keys[0]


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
