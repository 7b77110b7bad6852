"""From a node's response back to its input, or further back along a chain."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from neurospec.calculus.chain import Chain, Link, Point, fields_of, find_links
from neurospec.calculus.determinant import require_regular
from neurospec.calculus.newton import newton
from neurospec.calculus.node_inverse import GIVES, NodeInverse, differ
from neurospec.compiler.scope import Scope
from neurospec.errors import InputError, NumericalError, SingularError
from neurospec.operators.arrays import DOUBLE
from neurospec.operators.spaces import Image, Pyramid, Space
from neurospec.simulation.feed import from_arrays
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic import primitives as p

BATCH_VALUES = 2**17
TOO_SENSITIVE = 1e-2
SETTLED = 1e-7  # a steady state is known to about this share at best, however many digits it has

Fields = Mapping[str, np.ndarray]
Undo = Callable[[Fields, int, bool], np.ndarray]  # from the fields, the first sample's number, and whether to verify


def inverse(model: Simulator, name: str, responses: Any, wrt: str | None, guess: Any = None) -> np.ndarray:
    model.graph.node(name)
    wrt, links = find_links(model.graph, name, wrt)
    if wrt not in model.graph.names:
        raise InputError(f"An inverse goes back to a node or an input, and {wrt!r} is a parameter.")
    given = responses.arrays if isinstance(responses, Result) else responses
    given = given if isinstance(given, Mapping) else {name: given}
    if name not in given:
        raise InputError(f"The responses hold no {name!r}. Name it in keep.")
    names = [name, *(field for link in links for field in fields_of(link.node).values())]
    spaces = model.spaces(names, _image_of(model, name, responses, given[name]))
    arrays = {key: given[key] for key in spaces if key in given and key != wrt}
    noise = {key: np.finfo(np.result_type(np.asarray(values), np.float16)).eps for key, values in arrays.items()}
    is_double = max(noise.values()) <= np.finfo(float).eps
    if any(link.node.drifts for link in links):
        noise = {key: max(eps, SETTLED) for key, eps in noise.items()}
    # Rounding can lift a response off the edge of a flat stretch, as of relu, so it is perturbed both ways.
    perturbations = (1, 16, -16) if any(_may_be_flat(link) for link in links) else (1,)
    undo: Undo
    if guess is None:
        undo = ChainInverse(links, [_scope(model, link, spaces) for link in links], set(arrays))
    else:
        arrays[wrt] = np.full(spaces[wrt].user_shape, guess) if np.ndim(guess) == 0 else guess
        undo = _NearbyInverse(model, wrt, links, spaces)

    found, first, rng = [], 0, np.random.default_rng(0)
    feed = from_arrays(arrays, spaces.__getitem__)
    for block in feed.blocks(max(1, BATCH_VALUES // max(space.size for space in spaces.values()))):
        fields = {key: values.astype(float) for key, values in block.items()}
        if not all(np.isfinite(values).all() for values in fields.values()):
            raise InputError("The responses, or the guess, hold NaN or infinity.")
        cause = undo(fields, first, True)
        errors = {key: eps * rng.choice([-1, 1], fields[key].shape) * fields[key] for key, eps in noise.items()}
        if any(_is_sensitive(undo, fields | {wrt: cause}, errors, size, cause) for size in perturbations):
            advice = "" if is_double else " Simulate in double precision."
            raise SingularError(f"The inverse of {name!r} magnifies the responses' rounding.{advice}")
        found.append(cause.reshape(len(cause), *spaces[wrt].user_shape))
        first += len(cause)
    return np.concatenate(found)


class ChainInverse:
    """Node by node. With `apart`, the last node's response sign(u)·m is given as m, with its sign beside it."""

    def __init__(self, links: list[Link], scopes: list[Scope], held: set[str], apart: bool = False) -> None:
        if any(len(link.moved) > 1 for link in links):
            raise InputError(
                f"Several paths lead to {links[-1].node.name!r}. Invert one node at a time, or pass a guess."
            )
        self.steps: dict[str, NodeInverse] = {}
        for link, scope in zip(reversed(links), reversed(scopes), strict=True):
            with _naming(link.node.name):
                self.steps[link.node.name] = NodeInverse(link, scope, held, apart and link is links[-1])

    def __call__(self, fields: Fields, first: int, verify: bool, sign: np.ndarray | None = None) -> np.ndarray:
        response = fields[next(iter(self.steps))]
        for name, step in self.steps.items():
            with _naming(name), np.errstate(all="ignore"):
                point = step(response, fields, first, sign)
                if verify:
                    step.verify(point, response, first)
            response, sign = point[step.unknown], None
        return response


class _NearbyInverse:
    """Newton's method on the whole chain, from the guess that the fields hold for `wrt`."""

    def __init__(self, model: Simulator, wrt: str, links: list[Link], spaces: Mapping[str, Space]) -> None:
        self.model, self.wrt, self.name, self.spaces = model, wrt, links[-1].node.name, spaces
        sources = {source for link in links for source in link.node.inputs.values()}
        self.others = sources - {wrt, *(link.node.name for link in links)}
        self.chain: Chain | None = None

    def __call__(self, fields: Fields, first: int, verify: bool) -> np.ndarray:
        if missing := sorted(self.others - set(fields)):
            raise InputError(f"Inverting {self.name!r} also needs {missing[0]!r}. Name it in keep.")
        if self.chain is None:
            arrays = {k: fields[k].reshape(-1, *self.spaces[k].user_shape) for k in (self.wrt, *self.others)}
            self.chain = Chain(self.model, self.name, Result(arrays, self.spaces, {}, dict), self.wrt)
        size, found = self.chain.batch_size, []
        for start in range(0, len(fields[self.name]), size):
            batch = {key: values[start : start + size] for key, values in fields.items()}
            with np.errstate(all="ignore"):
                found.append(self._solved(self.chain, batch, first + start, verify))
        return np.concatenate(found)

    def _solved(self, chain: Chain, fields: Fields, first: int, verify: bool) -> np.ndarray:
        response, others = fields[self.name], {name: fields[name] for name in self.others}

        def at(guess: np.ndarray) -> Point:
            return next(chain.at(guess, others))

        def miss(guess: np.ndarray) -> np.ndarray:
            try:
                return chain.response_at(guess, others) - response
            except (NumericalError, InputError):  # the model has no value there, or the guess is not finite
                return np.full_like(response, np.nan)

        found = newton(miss, lambda guess: at(guess).jacobian, fields[self.wrt])
        is_lost = ~np.isfinite(found).all(axis=(1, 2))
        if is_lost.any() or (verify and (is_lost := differ(miss(found) + response, response, GIVES)).any()):
            raise SingularError(
                f"From the guess, no input was found at which {self.name!r} gives the response of sample "
                f"{first + is_lost.argmax()}, and the inputs nearby do not."
            )
        if verify:
            with _naming(self.name, advice=""):
                require_regular(at(found).jacobian)
        return found


@contextmanager
def _naming(node: str, advice: str = " For the solution near an input that you expect, pass guess=.") -> Iterator[None]:
    try:
        yield
    except SingularError as error:
        raise SingularError(f"Node {node!r} has no inverse: {str(error).rstrip('.')}.{advice}") from None


def _may_be_flat(link: Link) -> bool:
    exprs = (p.calls_expanded(expr) for expr in (*link.node.variables.values(), *link.node.drifts.values()))
    return any(expr.has(p.Maximum, p.Minimum, p.Where, p.Greater, p.GreaterEqual) for expr in exprs)


def _is_sensitive(undo: Undo, fields: Fields, errors: Fields, size: float, cause: np.ndarray) -> bool:
    perturbed = {key: values + size * errors.get(key, 0) for key, values in fields.items()}
    try:
        return bool(differ(undo(perturbed, 0, False), cause, abs(size) * TOO_SENSITIVE, floor=1e-9).any())
    except SingularError:
        return True


def _scope(model: Simulator, link: Link, spaces: Mapping[str, Space]) -> Scope:
    inputs = {symbol: spaces[source] for symbol, source in link.node.inputs.items()}
    return Scope(model.spec, link.node, inputs, model.numbers, DOUBLE)


def _image_of(model: Simulator, name: str, responses: Any, values: Any) -> Image | None:
    """The size of the stimuli behind some responses, where they show it."""
    layout = (responses.spaces if isinstance(responses, Result) else model.spaces([name]))[name].layout
    if isinstance(layout, Image) and np.ndim(values) >= 2:
        image = layout.resized(*np.shape(values)[-2:])
    elif isinstance(layout, Pyramid):
        image = layout.image
    else:
        return None
    return Image(round(image.rows * image.spacing), round(image.columns * image.spacing))
