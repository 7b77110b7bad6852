"""What ΔT is estimated from: both ends of a one-to-one map, and log|det J|, at each stimulus."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurospec.calculus.chain import Chain, Link, Point, fields_of
from neurospec.calculus.derivatives import log_det_at
from neurospec.calculus.determinant import LogDet, of_diagonal
from neurospec.calculus.inversion import ChainInverse
from neurospec.calculus.node_inverse import DISTINCT, differ
from neurospec.delta_t.overlap import shared_response
from neurospec.errors import InputError, NumericalError, SingularError
from neurospec.memory import require_memory
from neurospec.operators.algebra import Operator, Product, spread
from neurospec.operators.krylov import Inverse, preconditioner
from neurospec.symbolic.signs import split_sign

SMALL = 64  # up to this many units, every sample's determinant is taken in full
INVERTED_VALUES = 2**12


@dataclass(frozen=True, eq=False)
class Terms:
    """`inputs` and `outputs` are (sample, unit). Where a response is folded, `outputs` codes sign and state."""

    inputs: np.ndarray
    outputs: np.ndarray
    log_dets: np.ndarray
    coding: np.ndarray  # what that coding adds to each sample's log|det J|
    folded: np.ndarray  # the share of each sample's responses

    def __getitem__(self, rows: slice | np.ndarray) -> "Terms":
        return Terms(*(values[rows] for values in vars(self).values()))


class Fold:
    """A response sign(u)·m. Where m changes sign, it is the response to another input as well."""

    def __init__(self, chain: Chain, link: Link) -> None:
        self.name, self.fields = link.node.name, fields_of(link.node)
        parts = split_sign(link.node.inlined(link.variable), link.moved)
        self.tape = parts and chain.scopes[self.name].tape(tuple(self.fields), list(parts))
        self.lowest: Any = np.inf
        self.highest: Any = -np.inf

    def __call__(self, point: Point) -> list[np.ndarray]:
        """u and m."""
        assert self.tape
        signed, state = self.tape(*(point.fields[name] for name in self.fields.values()))
        self.lowest, self.highest = np.minimum(self.lowest, state.min(0)), np.maximum(self.highest, state.max(0))
        return [signed, state]

    @property
    def has_folded(self) -> bool:
        return bool(np.any((self.lowest < 0) & (self.highest > 0)))


def collect(chain: Chain, coupled_samples: int, seed: int, advance: Callable[[int], None] | None = None) -> Terms:
    """In a large node, what the units' coupling adds to log|det J| is costly, and varies little.

    So it is taken at `coupled_samples` evenly spaced samples, which are weighted to stand for all. The mean stays
    unbiased, and resampling the rows shows the noise that this adds.
    """
    count, size = len(chain), chain.source.size
    _require_square(chain)
    require_memory({"the inputs and responses": 17 * count * size}, "Use fewer patches.")
    *earlier, last = (Fold(chain, link) for link in chain.links)
    inputs, outputs, negative = np.empty((count, size)), np.empty((count, size)), np.zeros((count, size), bool)
    log_dets, (coupling, signs, local_signs) = np.empty(count), np.full((3, count), np.nan)
    chosen = np.zeros(count, bool)
    chosen[np.linspace(0, count - 1, min(count, coupled_samples)).astype(int)] = True
    for point in chain:
        rows = slice(point.first, point.first + point.count)
        inputs[rows], outputs[rows] = (point.fields[k].reshape(point.count, -1) for k in (chain.wrt, chain.target))
        if last.tape:
            signed, state = (spread(values, chain.image).reshape(-1, size) for values in last(point))
            negative[rows], outputs[rows] = signed < 0, state
        for fold in earlier:
            if fold.tape and fold(point) and fold.has_folded:
                raise SingularError(
                    f"{chain.target!r} is not a one-to-one map of {chain.wrt!r}: on the way, {fold.name!r} folds two "
                    f"inputs onto one response. Take ΔT up to {fold.name!r}, and from there on, apart."
                )
        if size <= SMALL:
            found = log_det_at(chain, point, seed=seed)
            log_dets[rows], signs[rows] = found.values, found.sign
        else:
            alone = _uncoupled_log_det(point.jacobian)
            log_dets[rows], local_signs[rows] = alone.values, alone.sign
            if chosen[rows].any():
                found = log_det_at(chain, point, seed=seed)
                coupling[rows], signs[rows] = found.values - alone.values, found.sign
        if advance:
            advance(point.count)
    _require_one_sign(chain, local_signs)
    _require_one_to_one(chain, inputs, signs, last, seed)
    if (taken := np.isfinite(coupling)).any():
        log_dets += (mean := coupling[taken].mean())
        log_dets[taken] += (coupling[taken] - mean) / taken.mean()
    if not last.tape:
        return Terms(inputs, outputs, log_dets, np.zeros(count), np.zeros(count))
    np.negative(outputs, out=outputs, where=outputs.max(axis=0) <= 0)  # a unit that is always inverted is not folded
    folded = (outputs < 0).mean(axis=1)
    return Terms(inputs, outputs, log_dets, _unfold(outputs, negative), folded)


def _require_square(chain: Chain) -> None:
    if chain.wrt not in chain.run.plan.spaces:
        raise InputError(f"ΔT is between two fields, and {chain.wrt!r} is a parameter.")
    if chain.source.size != chain.image.size:
        raise SingularError(
            f"ΔT needs a square Jacobian, but {chain.wrt!r} has {chain.source.size} values and {chain.target!r} has "
            f"{chain.image.size}. Compare their total correlation over windows instead."
        )
    if others := {s for link in chain.links for s in link.node.inputs.values()} - {
        chain.wrt,
        *(link.node.name for link in chain.links),
    }:
        raise SingularError(
            f"{chain.target!r} is not a function of {chain.wrt!r} alone: it also reads {', '.join(sorted(others))}. "
            "Take ΔT from a field that all of its inputs come from, or compare total correlations."
        )


def _require_one_sign(chain: Chain, signs: np.ndarray) -> None:
    if (signs > 0).any() and (signs < 0).any():
        first, second = sorted([np.argmax(signs > 0), np.argmax(signs < 0)])
        raise SingularError(
            f"{chain.target!r} is not a one-to-one map of {chain.wrt!r}: its determinant has one sign at sample "
            f"{first} and the other at sample {second}, as that of abs(x) or x**2 has."
        )


def _require_one_to_one(chain: Chain, inputs: np.ndarray, signs: np.ndarray, last: Fold, seed: int) -> None:
    """`signs` are those of the determinants: NaN where none was taken, and 0 where it could not be told."""
    extremes = _extremes(inputs)
    for sample in extremes[np.isnan(signs[extremes])]:  # a map is most likely to turn back at the edge of the data
        signs[sample] = log_det_at(chain, next(chain.at(inputs[[sample]])), seed=seed).sign[0]
    _require_one_sign(chain, signs)
    if _is_undone(chain, inputs, extremes, last):
        return
    if (signs == 0).any():
        raise SingularError(
            f"{chain.target!r} may not be a one-to-one map of {chain.wrt!r}: at sample {np.argmax(signs == 0)} the "
            "coupling of its units outweighs and reverses their own responses, which is how a map turns back."
        )
    sides = (lambda point: spread(last(point)[0], chain.image) < 0) if last.tape else None
    if (sample := shared_response(chain, inputs, sides)) is not None:
        raise SingularError(
            f"{chain.target!r} is not a one-to-one map of {chain.wrt!r}: another input gives the response of sample "
            f"{sample} too. If it folds where its input changes sign, write it as that sign times the rest, as in "
            "sign(r) * (abs(r) - 1). ΔT is then that of the pair."
        )


def _extremes(inputs: np.ndarray) -> np.ndarray:
    """The weakest and the strongest samples, and those with the least and the greatest value."""
    energies = np.einsum("ij,ij->i", inputs, inputs)
    return np.unique([energies.argmin(), energies.argmax(), inputs.min(axis=1).argmin(), inputs.max(axis=1).argmax()])


def _is_undone(chain: Chain, inputs: np.ndarray, extremes: np.ndarray, last: Fold) -> bool:
    """Whether `inverse`, which needs grounds that no other input gives a response, gets some samples back."""
    more = min(INVERTED_VALUES // inputs.shape[1], len(inputs), SMALL)
    some = inputs[np.r_[extremes, np.linspace(0, len(inputs) - 1, more).astype(int)]]
    points, sign = list(chain.at(some)), None
    response = np.concatenate([point.fields[chain.target] for point in points])
    if last.tape:
        signed, response = (spread(np.concatenate(part), chain.image) for part in zip(*map(last, points), strict=True))
        sign = np.sign(signed)
    try:
        undo = ChainInverse(chain.links, list(chain.scopes.values()), set(), apart=sign is not None)
        found = undo({last.name: response}, 0, False, sign)
    except (NumericalError, InputError):
        return False
    return not differ(found, some.reshape(found.shape), DISTINCT).any()


def _factors(operator: Operator) -> Iterator[tuple[Operator, int]]:
    if isinstance(operator, Product):
        for part in operator.parts:
            yield from _factors(part)
    elif isinstance(operator, Inverse):
        yield from ((factor, -power) for factor, power in _factors(operator.of))
    elif operator.source.size == operator.target.size:
        yield operator, 1


def _uncoupled_log_det(jacobian: Operator) -> LogDet:
    """As it would be if, in each factor, no unit acted on another."""
    total = of_diagonal(np.ones((1, 1, 1)))
    for factor, power in _factors(jacobian):
        part = of_diagonal(spread(preconditioner(factor), factor.target))
        total += part if power > 0 else -part
    return total


def _unfold(states: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Code sign and state as one number, in place, and give what that adds to each row's log|det J|.

    A smooth rectifier takes the state onto the positive numbers, and then it can carry the sign. An increasing
    map of each unit leaves ΔT as it is, and this one leaves large states and unfolded units alone.
    """
    added = np.zeros(len(states))
    for start in range(0, states.shape[1], 256):
        block = states[:, start : start + 256]
        below = block < 0
        if (units := below.any(axis=0)).any():
            state = block[:, units]
            knee = -np.minimum(state, 0).sum(axis=0) / below.sum(axis=0)[units]
            length = np.hypot(state, knee)
            positive = np.where(state > 0, (length + state) / 2, knee**2 / (2 * (length + np.abs(state))))
            block[:, units] = positive
            added += np.log(positive / length).sum(axis=1)
        np.negative(block, out=block, where=negative[:, start : start + 256])
    return added
