"""What a sweep measures at a point: the built-in measures by name, or a user's function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.analysis.comparison.candidates import Candidate
from neurospec.delta_t.stimuli import continuous, find_groups, mean_error, origin_of
from neurospec.engine.plan import locate
from neurospec.errors import InputError, NumericalError, suggestion
from neurospec.information.estimate import Estimate
from neurospec.model import Model
from neurospec.simulation.result import Result
from neurospec.simulation.summary import Summary
from neurospec.simulation.units import nodes_to_pool
from neurospec.uncertainty import Bound

if TYPE_CHECKING:
    from neurospec.stimuli import ScoreList

Values = dict[str, Any]  # "" is the measure itself, and the others are its parts, such as "standard_error"
NOTE = "note"
BOUND_PARTS = {Bound.LOWER: "at_least", Bound.UPPER: "at_most", Bound.UNKNOWN: "nominal"}  # each is 1 where it applies
STATISTICS = ("mean", "sd", "min", "max")
SMALL_NETWORK, STABILITY_SAMPLES = 64, 4  # with more states than this, eigenvalues are found at so many samples


@dataclass
class Point:
    """One model of the grid, and what it is measured on."""

    model: Model
    stimuli: Any
    held: Any  # the same stimuli, read once for all the points
    dequantised: Any  # likewise, but with no exact zeros, where the slope of a power is infinite
    scores: "ScoreList | None"
    seed: int
    settings: Mapping[str, Any]
    read_options: Any
    _summaries: dict[str, Summary | NumericalError] = field(default_factory=dict)

    def require_one_unit(self, *nodes: str) -> None:
        self.model.require_stills(self.held)
        nodes_to_pool(self.model, self.held, nodes, self.settings.get("time"))

    def summary(self, node: str) -> Summary:
        """One run serves all the statistics of a node. So does one failure, which can be slow to establish."""
        if node not in self._summaries:
            summary = Summary()
            try:
                self.require_one_unit(node)
                for block in self.model.stream(self.held, node, **self.settings):
                    summary.add(block)
                self._summaries[node] = summary
            except NumericalError as error:
                self._summaries[node] = error
        if isinstance(found := self._summaries[node], NumericalError):
            raise found
        return found


def _statistic(name: str, point: Point, node: str) -> Values:
    return {"": point.summary(node).fields()[node][name]}


def _steps(point: Point, node: str) -> Values:
    solves = point.summary(node).convergence()
    solve = solves.get(node) or list(solves.values())[-1]  # in a time course, the moving nodes are solved as one
    return {"": solve["mean_steps"], "max": solve["max_steps"]}


def _mismatch(point: Point, node: str, reference: str) -> Values:
    from neurospec.analysis.comparison import compare

    pair = [Candidate(name, point.model, name) for name in (reference, node)]
    found = compare(pair, point.held, stability_samples=0, **point.settings)
    mismatch, null = found.rows[node].mismatch, {"null": found.null.mean} if found.null else {}
    return {"": mismatch.mean, "standard_error": mismatch.standard_error} | null


def _log_det(point: Point, node: str, wrt: str | None = None) -> Values:
    sources = [wrt] if wrt else point.model.graph.node(node).inputs.values()
    point.require_one_unit(node, *(name for name in sources if name not in point.model.numbers))
    is_saved = isinstance(point.stimuli, Result)
    stimuli = continuous(point.model, point.stimuli, point.seed) if is_saved else point.dequantised
    values = point.model.log_det(node, stimuli, wrt, seed=point.seed)
    groups = find_groups(len(values), origin_of(point.stimuli)).labels
    return {"": values.mean(), "standard_error": mean_error(values, groups)}


def _stability(point: Point, node: str) -> Values:
    point.require_one_unit(node)
    run, stimuli = point.model.stream(point.held, node), point.held
    if len(run) > STABILITY_SAMPLES and run.plan.stages[-1].bound.dynamics.size > SMALL_NETWORK:
        firsts = [{k: v[0].copy() for k, v in b.items()} for b in run.feed.blocks(-(-len(run) // STABILITY_SAMPLES))]
        spaces = run.feed.spaces
        stimuli = {k: np.reshape([first[k] for first in firsts], (-1, *spaces[k].user_shape)) for k in spaces}
    return {"": point.model.stability(node, stimuli, count=1).eigenvalues[:, 0].real.max()}


def _delta_t(point: Point, node: str, wrt: str | None = None) -> Values:
    change = point.model.delta_t(node, point.dequantised, wrt, seed=point.seed)
    return _with_note(as_values(change), change.note) | {"folded": change.folded}


def _total_correlation(point: Point, node: str) -> Values:
    from neurospec.analysis.redundancy import along_layers

    (row,) = along_layers(point.model, point.dequantised, node, white_noise=False, seed=point.seed, **point.settings)
    return _with_note(as_values(row.per_coefficient), row.note) | {"coefficients": row.coefficients}


def _with_note(values: Values, note: str) -> Values:
    return values | {NOTE: f"{note} {values.get(NOTE, '')}".strip()} if note else values


def _quality(point: Point, node: str) -> Values:
    from neurospec.analysis.quality import measure_pairs

    assert point.scores is not None
    ratings = measure_pairs(point.model, point.scores, node, options=point.read_options, **point.settings)
    value, low, high = ratings.agreement(seed=point.seed).correlation(node)
    return {"": value, "low": low, "high": high}


@dataclass(frozen=True)
class Kind:
    measure: Callable[..., Values]
    description: str
    units: str = ""
    second: str = ""  # what a second node stands for, if it may have one


KINDS = {
    **{name: Kind(partial(_statistic, name), f"{name} over all samples and units") for name in STATISTICS},
    "steps": Kind(_steps, "mean solver steps a sample"),
    "mismatch": Kind(_mismatch, "mean relative squared difference from the reference", second="reference"),
    "log_det": Kind(_log_det, "mean log|det| of the Jacobian", "nats", "input"),
    "stability": Kind(_stability, "greatest real part of an eigenvalue at the steady state", "1/time"),
    "delta_t": Kind(_delta_t, "total correlation removed", "bits", "input"),
    "total_correlation": Kind(_total_correlation, "total correlation in a window", "bits a coefficient"),
    "quality": Kind(_quality, "Spearman correlation of distances with the scores"),
}


@dataclass(frozen=True)
class BuiltIn:
    name: str
    nodes: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "BuiltIn":
        """From "name", "name:node" or "name:node:other"."""
        name, *nodes = (part.strip() for part in text.split(":"))
        if (name := name.lower().replace("-", "_")) not in KINDS:
            raise InputError(f"There is no measure {name!r}.{suggestion(name, KINDS)}")
        if len(nodes) > 1 + bool(second := KINDS[name].second) or not all(nodes):
            longer = f" or {name}:NODE:{second.upper()}" if second else ""
            raise InputError(f"Write {name}:NODE{longer}, not {text!r}.")
        return cls(name, tuple(nodes))

    def __str__(self) -> str:
        return ":".join([self.name, *self.nodes])

    def nodes_in(self, spec: Candidate) -> tuple[str, ...]:
        """The nodes that it would measure, checked."""
        model, nodes = spec.model, self.nodes or (spec.node,)
        owner, *_ = (locate(model.graph, name)[0] for name in nodes)
        if self.name in ("steps", "stability") and not model.graph.node(nodes[0]).drifts:
            raise InputError(f"Node {owner!r} has no dynamics, so it has no {self.name} to measure.")
        if self.name == "mismatch":
            ends = [name for name in model.graph.nodes if not model.graph.wiring.out_degree(name) and name != owner]
            equivalent = model.spec.document.nodes[model.graph.node(nodes[0]).name].equivalent_to
            others = nodes[1:] or ([equivalent.node] if equivalent else ends)
            if len(others) != 1 or owner in others:
                raise InputError(f"Name another node to compare {owner!r} with, as in mismatch:{owner}:REFERENCE.")
            return owner, others[0]
        return nodes

    def __call__(self, point: Point, nodes: Sequence[str]) -> Values:
        return KINDS[self.name].measure(point, *nodes)


Measure = BuiltIn | Callable[[Model, Any], Any]


def bound_at(point: Mapping[str, Any], name: str) -> Bound:
    """The kind of bound that a measure is, from the values of its parts at one point."""
    return next((bound for bound, part in BOUND_PARTS.items() if point.get(f"{name}.{part}") == 1), Bound.NONE)


def named_measures(given: Any) -> dict[str, Measure]:
    """By label, from one measure, a list, or a dict that gives the labels."""
    listed = [given] if isinstance(given, str) or callable(given) else given
    named: dict[str, Measure] = {}
    for label, item in listed.items() if isinstance(listed, Mapping) else ((None, item) for item in listed):
        if not (isinstance(item, str) or callable(item)):
            raise InputError(f"A measure is a name or a function of a model and stimuli, not {item!r}.")
        measure = BuiltIn.parse(item) if isinstance(item, str) else item
        own = str(measure) if isinstance(measure, BuiltIn) else getattr(measure, "__name__", "")
        label = label or ("measure" if own in ("", "<lambda>") else own)
        if named.setdefault(label, measure) != measure:
            raise InputError(f"Two measures are called {label!r}. Pass a dict that labels them.")
    if not named:
        raise InputError(f"A sweep needs a measure. Choose from: {', '.join(KINDS)}.")
    return named


def as_values(found: Any) -> Values:
    """From what a function returns: a number, an array, an estimate in bits, or a dict of these."""
    if isinstance(found, Mapping):
        nested = ((str(key), as_values(item)) for key, item in found.items())
        return {".".join(filter(None, (key, part))): v for key, values in nested for part, v in values.items()}
    if isinstance(found, Estimate):
        flag = {BOUND_PARTS[found.bound]: 1.0} if found.bound in BOUND_PARTS else {}
        return _with_note({"": found.bits, "standard_error": found.standard_error} | flag, found.caveat)
    if (numbers := np.asarray(found)).dtype.kind not in "buif":
        raise TypeError(f"A measure returns real numbers, an estimate, or a dict of these, not {found!r:.80}.")
    return {"": numbers.astype(float)}
