"""The one input of a node that gives a response."""

from collections.abc import Mapping

import numpy as np
from sympy import Expr, Symbol

from neurospec.calculus.chain import Link, fields_of
from neurospec.calculus.implicit import Known
from neurospec.calculus.isolation import Isolation, Signs, written_out
from neurospec.compiler.scope import Scope
from neurospec.engine.backend import find_backend
from neurospec.errors import InputError, SingularError
from neurospec.operators.algebra import spread
from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.settings import Settings
from neurospec.solvers.solution import Status
from neurospec.symbolic.signs import split_sign

DISTINCT = 1e-4  # two solutions differ by more than this share
GIVES = 1e-4  # a response is given to this share, since it may have come in single precision
REACHED = 1e-2


class NodeInverse:
    """`held` names the fields that come with the response. With `apart`, sign(u)·m comes as its sign and m."""

    def __init__(self, link: Link, scope: Scope, held: set[str], apart: bool = False) -> None:
        node, (self.unknown,) = link.node, link.moved
        self.scope, self.out = scope, written_out(node, link.variable)
        split = split_sign(node.inlined(link.variable), link.moved)
        self.signed = written_out(node, split[0]) if split else None
        self.size = written_out(node, split[1]) if split else None
        self.out = self.size if apart else self.out
        needed = {symbol: name for symbol, name in fields_of(node).items() if symbol != self.unknown}
        self.fields = {symbol: name for symbol, name in needed.items() if name in held}
        missing = [symbol for symbol in needed if symbol not in self.fields]
        self.for_state = None
        if missing == list(node.states) and len(missing) == 1 and not self.out.has(self.unknown):
            self.for_state = Isolation(scope, missing.pop(), list(self.fields))
        if missing:
            wanted = ", ".join(repr(needed[symbol]) for symbol in missing)
            if node.drifts and split:
                raise SingularError(
                    f"a negative state folds two inputs onto one response. The sign and the state together are "
                    f"one-to-one, so also keep {wanted}"
                )
            raise InputError(f"Inverting {node.name!r} also needs {wanted}. Name it in keep, or pass a guess.")
        self.for_input = Isolation(scope, self.unknown, list(needed))
        drifts = [written_out(node, drift) for drift in node.drifts.values()]
        self.driven = next((drift for drift in drifts if drift.has(self.unknown)), None)
        self.dynamics = Dynamics(scope, lambda tape: tape) if node.drifts else None
        self.forward = scope.tape([*needed, self.unknown], [self.out])

    def __call__(
        self, response: np.ndarray, fields: Mapping[str, np.ndarray], first: int, sign: np.ndarray | None = None
    ) -> dict[Symbol, np.ndarray]:
        """The node's inputs and states. `first` numbers the first sample."""
        known = {symbol: fields[name] for symbol, name in self.fields.items()}
        if self.for_state:
            known[self.for_state.unknown] = _only(self.for_state, self.out, response, known, {}, first)
        if sign is None and self.driven is not None and self.size is not None and not self.size.has(self.unknown):
            sign = np.sign(response) * np.sign(self.for_input.value(self.size, known))
        signs = {} if sign is None else {self.signed: sign}
        if self.driven is None:
            return known | {self.unknown: _only(self.for_input, self.out, response, known, signs, first)}
        balance = np.zeros((len(response), *self.scope.space(self.driven).shape))  # at a steady state, as in (2.5)
        return known | {self.unknown: _only(self.for_input, self.driven, balance, known, signs, first)}

    def verify(self, point: Known, response: np.ndarray, first: int) -> None:
        """Run the node forwards, and refuse unless it gives the response."""
        (again,) = self.forward(*(point[name] for name in (*self.for_input.names, self.unknown)))
        if (wrong := differ(again, response, GIVES)).any():
            raise SingularError(f"no input was found that gives the response of sample {first + wrong.argmax()}")
        if self.dynamics is None:
            return
        node = self.scope.node
        if self.dynamics.forces.held(point).any():
            raise SingularError("a unit rests at a kink, as a sparse code's zeros do, where many inputs leave it")
        # A state that balances an input may be unstable, or not the one that the dynamics go to.
        inputs = [point[name] for name in node.inputs]
        solution = find_backend("numpy").steady_state(self.dynamics, inputs, len(response), Settings())
        reached = zip(self.dynamics.stack.split(solution.state), node.states, strict=True)
        is_elsewhere = any(differ(state, point[name], REACHED, floor=1e-9).any() for state, name in reached)
        if is_elsewhere or (solution.status != Status.DONE).any():
            raise SingularError("the only input that balances this state leads the dynamics elsewhere")


def differ(first: np.ndarray, second: np.ndarray, share: float, floor: float = 1e-13) -> np.ndarray:
    """For each sample. What is not finite differs from everything."""
    return ~(np.abs(first - second).max(axis=(1, 2)) <= share * np.abs(second).max(axis=(1, 2)) + floor)


def _only(isolation: Isolation, expr: Expr, target: np.ndarray, known: Known, signs: Signs, first: int) -> np.ndarray:
    """The one solution of each sample."""
    if not expr.has(isolation.unknown):
        raise SingularError(f"its response does not depend on {isolation.unknown}")
    space = isolation.scope.space(isolation.unknown)
    solution = np.full((len(target), *space.shape), np.nan)
    for candidate in isolation.solutions(expr, target, known, signs):
        candidate = spread(candidate, space)
        is_valid, has_one = (np.isfinite(values).all(axis=(1, 2)) for values in (candidate, solution))
        if (both := is_valid & has_one & differ(candidate, solution, DISTINCT)).any():
            raise SingularError(f"more than one input gives the response of sample {first + both.argmax()}")
        solution[is_valid & ~has_one] = candidate[is_valid & ~has_one]
    if not (solved := np.isfinite(solution).all(axis=(1, 2))).all():
        raise SingularError(
            f"no input was found that gives the response of sample {first + solved.argmin()}, which may have saturated"
        )
    return solution
