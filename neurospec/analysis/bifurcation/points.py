"""The fixed points of a model, stable or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.analysis.bifurcation.curve import Curve
from neurospec.analysis.bifurcation.search import Found, Search
from neurospec.analysis.bifurcation.system import System
from neurospec.calculus.spectrum import padded
from neurospec.calculus.stability import Stability
from neurospec.errors import ConvergenceError, InputError, option
from neurospec.simulation.simulator import Simulator

if TYPE_CHECKING:
    import pandas

CONTINUUM = "Some states were left out, because the drift is 0 to rounding over a whole range of them."
UNFINISHED = "The search was still finding new fixed points when it stopped. Narrow it with {}, or raise {}."
ONE_ONLY = "A system this large is not searched: only the state that a simulation reaches was used."


@dataclass(frozen=True)
class FixedPoints(Stability):
    """The fixed points of a model, as `fixed_points` returns them. `is_stable` says which are stable.

    Attributes:
        eigenvalues: the eigenvalues of the Jacobian, with the shape (point, eigenvalue) and the greatest real part
            first. With delays, they are the leading roots of the characteristic equation. If one point has fewer than
            another, its row is filled with `-inf`.
        states: the value of each state by its name, `node.state`, with the points along the first axis.
        notes: sentences that say whether the search was unfinished, or left anything out.
    """

    states: dict[str, np.ndarray]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string() if len(self) else "No fixed point was found.", *self.notes])

    @property
    def table(self) -> "pandas.DataFrame":
        """A pandas table of each point's kind, stability, growing modes and states."""
        import pandas

        growing = (self.eigenvalues.real > 0).sum(axis=1)
        columns = {"kind": list(map(_kind, self.eigenvalues)), "stable": self.is_stable, "growing": growing}
        return pandas.DataFrame(columns | summarised(self.states))


def fixed_points(
    model: Simulator,
    node: str | None = None,
    stimulus: Any = None,
    *,
    within: Mapping[str, Sequence[float]] | None = None,
    starts: int | None = None,
    seed: int = 0,
) -> FixedPoints:
    """Search for a model's fixed points, both stable and unstable.

    A fixed point is a state at which every drift is 0. The search runs Newton's method from many starting states. Each
    point that it reports is exact to rounding, but it may miss some. A system of more than 400 states is not searched,
    and gives only the point that a simulation leads to.

    Args:
        model: a model with dynamics that depend on neither time nor noise.
        node: the node to analyse. By default it is the last node with dynamics. Any dynamical nodes that feed it are
            analysed with it, as one system.
        stimulus: if the model has inputs, one sample of them, in any form that `Model.simulate` takes.
        within: the range to keep to for each of some states, as in `{"x": (0, 6.3)}`. By default there are no bounds.
        starts: the number of random starting states in each round of the search. The default is 400, or fewer if the
            system has many states.
        seed: the seed for the random starts.

    Returns:
        The fixed points, with their eigenvalues and their stability.

    Example:
        >>> import neurospec
        >>> neurospec.fixed_points(neurospec.loads('nodes.n.equations = "dx/dt = x - x**3"'))
                    kind  stable  growing  n.x
        0    stable node    True        0 -1.0
        1  unstable node   False        1  0.0
        2    stable node    True        0  1.0
    """
    system = System(model, node, stimulus)
    search = new_search(system, within, starts, seed)
    with np.errstate(all="ignore"):
        found = search.at([0.0]) if system.is_small else reached(system, (0.0, 1.0))
        search.require_some(found)
        states = found.states[np.lexsort(found.states.T[::-1])]
        roots = [system.at(0.0).roots(state) for state in states]
    return FixedPoints(padded(roots), system.fields(states), search_notes(search))


def new_search(system: System, within: Mapping[str, Sequence[float]] | None, starts: int | None, seed: int) -> Search:
    if starts is not None and not 1 <= starts <= 10**5:
        raise InputError(f"The number of starts is from 1 to 100,000, not {starts}.")
    return Search(system, system.limits(within), starts, seed)


def search_notes(search: Search) -> tuple[str, ...]:
    unfinished = UNFINISHED.format(option("within=...", "--within"), option("starts", "--starts"))
    cases = {CONTINUUM: search.met_continuum, unfinished: search.is_unfinished, ONE_ONLY: not search.system.is_small}
    return tuple(note for note, holds in cases.items() if holds)


def reached(system: System, span: Sequence[float]) -> Found:
    """For a large system: where a simulation settles at the start of `span`, or else Newton's method from its start."""
    settled = system.settled(span[0])
    guess = system.at(span[0]).initial if settled is None else settled
    values, exact = np.array([span[0]]), np.zeros((1, system.size))
    curve = Curve(system, span, Found(guess[None], values, exact))
    point = curve.land(np.r_[guess, span[0]], curve.along_parameter, steps=25)
    if point is None:
        raise ConvergenceError(
            f"Neither a simulation nor Newton's method led from the initial state of {system.name!r} to an isolated "
            "fixed point. Start from values at which the model settles."
        )
    return Found(point.place[None, :-1], values, exact)


def summarised(states: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One number a point for each state: its value, or if it has several units, their root mean square."""
    columns = {}
    for name, values in states.items():
        units = values.reshape(len(values), int(np.prod(values.shape[1:])))
        if units.shape[1] == 1:
            columns[name] = units[:, 0]
        else:
            columns[f"rms({name})"] = np.sqrt(np.square(units).mean(axis=1))
    return columns


def _kind(roots: np.ndarray) -> str:
    if (roots.real == 0).any():
        return "unstable" if roots[0].real > 0 else "marginal"
    shape = "focus" if roots[0].imag else "node"
    if roots[0].real < 0:
        return f"stable {shape}"
    return "saddle" if roots[-1].real < 0 and shape == "node" else f"unstable {shape}"
