"""From a node's response back to its input, or further back along a chain."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sympy import Symbol

from neurospec.calculus.chain import Link, fields_of, find_links
from neurospec.calculus.peeling import Peeler, split_sign
from neurospec.compiler.scope import Scope
from neurospec.engine.backend import Settings, find_backend
from neurospec.engine.dynamics import Dynamics, Status
from neurospec.errors import InputError, SingularError
from neurospec.operators.algebra import spread
from neurospec.operators.arrays import DOUBLE
from neurospec.operators.spaces import Image, Pyramid
from neurospec.simulation.feed import from_arrays
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic.node import OUT

BATCH_VALUES = 2**17
TOO_SENSITIVE = 1e-2
DISTINCT = 1e-4  # two solutions differ by more than this share


def inverse(model: Simulator, name: str, responses: Any, wrt: str | None) -> np.ndarray:
    model.graph.node(name)
    wrt, links = find_links(model.graph, name, wrt)
    if wrt not in model.graph.names:
        raise InputError(f"An inverse goes back to a node or an input, and {wrt!r} is a parameter.")
    if any(len(link.moved) > 1 for link in links):
        raise InputError(f"Several paths lead from {wrt!r} to {name!r}. Invert one node at a time.")
    given = responses.arrays if isinstance(responses, Result) else responses
    given = given if isinstance(given, Mapping) else {name: given}
    if name not in given:
        raise InputError(f"The responses hold no {name!r}. Name it in keep.")
    names = [name, *(field for link in links for field in fields_of(link.node).values())]
    spaces = model.spaces(names, _image_of(model, name, responses, given[name]))
    feed = from_arrays({key: given[key] for key in spaces if key in given}, spaces.__getitem__)
    scopes = [
        Scope(model.spec, link.node, {k: spaces[v] for k, v in link.node.inputs.items()}, model.numbers, DOUBLE)
        for link in links
    ]
    noise = {key: np.finfo(np.result_type(np.asarray(given[key]), np.float16)).eps for key in feed.spaces}

    def undone(fields: Mapping[str, np.ndarray], first: int) -> np.ndarray:
        response = fields[name]
        for link, scope in zip(reversed(links), reversed(scopes), strict=True):
            try:
                with np.errstate(all="ignore"):
                    response = _undo_node(link, scope, response, fields, first)
            except SingularError as error:
                raise SingularError(f"Node {link.node.name!r} has no inverse: {str(error).rstrip('.')}.") from None
        return response

    found, first, rng = [], 0, np.random.default_rng(0)
    for block in feed.blocks(max(1, BATCH_VALUES // max(space.size for space in spaces.values()))):
        fields = {key: values.astype(float) for key, values in block.items()}
        if not all(np.isfinite(values).all() for values in fields.values()):
            raise InputError("The responses hold NaN or infinity.")
        response = undone(fields, first)
        if max(noise.values()) > np.finfo(float).eps:
            shaken = {key: v * (1 + noise[key] * rng.uniform(-1, 1, v.shape)) for key, v in fields.items()}
            if _differ(undone(shaken, first), response, TOO_SENSITIVE).any():
                raise SingularError(
                    f"The inverse of {name!r} magnifies the responses' rounding. Simulate in double precision."
                )
        found.append(response.reshape(len(response), *spaces[wrt].user_shape))
        first += len(response)
    return np.concatenate(found)


def _image_of(model: Simulator, name: str, responses: Any, values: Any) -> Image | None:
    """The size of the stimuli behind some responses, where they show it."""
    layout = (responses.spaces if isinstance(responses, Result) else model.spaces([name]))[name].layout
    if isinstance(layout, Image) and np.ndim(values) >= 2:
        return Image(*np.shape(values)[-2:])
    return layout.image if isinstance(layout, Pyramid) else None


def _undo_node(
    link: Link, scope: Scope, response: np.ndarray, fields: Mapping[str, np.ndarray], first: int
) -> np.ndarray:
    node, (unknown,) = link.node, link.moved
    out = node.expanded(node.inlined(OUT))
    needed = {symbol: name for symbol, name in fields_of(node).items() if symbol != unknown}
    known: dict[Symbol, np.ndarray] = {symbol: fields[name] for symbol, name in needed.items() if name in fields}
    missing = [symbol for symbol in needed if symbol not in known]
    if missing == list(node.states) and len(missing) == 1 and not out.has(unknown):
        known[missing.pop()] = _only(Peeler(scope, node.states[0], dict(known)), out, response, first)
    if missing:
        wanted = ", ".join(repr(needed[symbol]) for symbol in missing)
        if node.drifts and split_sign(out, unknown):
            raise SingularError(
                f"a negative state folds two inputs onto one response. The sign and the state together are "
                f"one-to-one, so also keep {wanted}"
            )
        raise InputError(f"Inverting {node.name!r} also needs {wanted}. Name it in keep.")
    peeler = Peeler(scope, unknown, known)
    driven = [drift for drift in map(node.inlined, node.drifts.values()) if drift.has(unknown)]
    if not driven:
        return _only(peeler, out, response, first)
    if (signed := split_sign(out, unknown)) is not None and not signed[1].has(unknown):
        peeler.signs[signed[0]] = np.sign(response) * np.sign(peeler.value(signed[1]))
    balance = np.zeros((len(response), *scope.space(driven[0]).shape))  # at a steady state, as in (2.5)
    cause = _only(peeler, node.expanded(driven[0]), balance, first)
    _require_reached(scope, known | {unknown: cause}, len(cause))
    return cause


def _require_reached(scope: Scope, point: Mapping[Symbol, np.ndarray], count: int) -> None:
    """A state that balances an input may be unstable, or not the one that the dynamics go to. So run them."""
    backend = find_backend("numpy")
    dynamics = Dynamics(scope, lambda tape: tape)
    if dynamics.forces.held(point).any():
        raise SingularError("a unit rests at a kink, as the zeros of a sparse code do, and many inputs leave it there")
    solution = backend.steady_state(dynamics, [point[name] for name in scope.node.inputs], count, Settings())
    reached = zip(dynamics.stack.split(solution.state), scope.node.states, strict=True)
    if (solution.status != Status.DONE).any() or any(
        _differ(x, point[name], TOO_SENSITIVE).any() for x, name in reached
    ):
        raise SingularError("the only input that balances this state leads the dynamics elsewhere")


def _differ(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    return np.abs(first - second).max(axis=(1, 2)) > share * np.abs(second).max(axis=(1, 2)) + 1e-9


def _only(peeler: Peeler, expr: Any, target: np.ndarray, first: int) -> np.ndarray:
    """The one solution of each sample."""
    space = peeler.scope.space(peeler.unknown)
    solution = np.full((len(target), *space.shape), np.nan)
    for candidate in peeler.solutions(expr, target):
        candidate = spread(candidate, space)
        is_valid, has_one = (np.isfinite(values).all(axis=(1, 2)) for values in (candidate, solution))
        differs = _differ(candidate, solution, DISTINCT)
        if (both := is_valid & has_one & differs).any():
            raise SingularError(f"more than one input gives the response of sample {first + both.argmax()}")
        solution[is_valid & ~has_one] = candidate[is_valid & ~has_one]
    if not (solved := np.isfinite(solution).all(axis=(1, 2))).all():
        raise SingularError(f"no input was found that gives the response of sample {first + solved.argmin()}")
    return solution
