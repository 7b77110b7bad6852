"""ΔT of a model's node or chain: the total correlation that it removes, from its derived Jacobian."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurospec import information
from neurospec.calculus.chain import Chain
from neurospec.delta_t import COUPLED_SAMPLES
from neurospec.delta_t.stimuli import continuous, corners_of, find_groups, first_visits, origin_of
from neurospec.delta_t.terms import Terms, collect
from neurospec.errors import InputError
from neurospec.information import DeltaT, Estimate
from neurospec.information.change import of_one_to_one
from neurospec.operators.spaces import Space, coordinate
from neurospec.simulation.simulator import Simulator
from neurospec.simulation.units import nodes_to_pool

__all__ = ["NodeDeltaT"]

FEWEST_SAMPLES = 40


@dataclass(frozen=True, kw_only=True)
class NodeDeltaT(DeltaT):
    """The total correlation that a node or a chain of nodes removes, as `Model.delta_t` returns it.

    It is an `Estimate`, so it has `bits` and `standard_error`. Its two terms are `marginal` and `jacobian`.

    Attributes:
        node: the node at which the chain ends.
        wrt: the node or input at which the chain starts.
        units: the number of units in the node. ΔT is the total for all of them.
        resampled: the groups that were left out in turn for the standard error, such as "8 scenes".
        folded: the share of the responses that are folded. A response `sign(input) * state` is folded if its state is
            negative. ΔT is then that of the sign and the state, kept as a pair.
        rbig: ΔT as the difference of two estimates of total correlation, with no Jacobian. It is None unless you
            asked for it.
        pooling_bias: how much ΔT would change if the units of each band were pooled into one marginal distribution.
            It is None unless you asked for it.
    """

    node: str
    wrt: str
    units: int
    resampled: str
    folded: float
    rbig: Estimate | None = None
    pooling_bias: Estimate | None = None

    @property
    def note(self) -> str:
        """A sentence about the folded responses. It is empty if there are none."""
        if not self.folded:
            return ""
        return (
            f"{self.folded:.1%} of the responses of {self.node} are folded: a negative state gives them the sign "
            "opposite to their input's. ΔT is that of the pair of sign and state, which is one-to-one."
        )

    def __str__(self) -> str:
        return super().__str__() + (f" (of sign and state; {self.folded:.1%} folded)" if self.folded else "")

    def as_dict(self) -> dict[str, Any]:
        """Return the estimate, its terms and the other attributes as a dictionary, ready for JSON."""
        plain = {name: getattr(self, name) for name in ("node", "wrt", "units", "resampled", "folded", "note")}
        extras = {"rbig": self.rbig, "pooling_bias": self.pooling_bias}
        return plain | super().as_dict() | {name: extra.as_dict() for name, extra in extras.items() if extra}


def delta_t(
    model: Simulator,
    node: str,
    stimuli: Any,
    wrt: str | None = None,
    *,
    seed: int = 0,
    groups: ArrayLike | None = None,
    dequantise: bool = True,
    rbig: bool = False,
    pooling_bias: bool = False,
    coupled_samples: int = COUPLED_SAMPLES,
    advance: Callable[[int], None] | None = None,
) -> NodeDeltaT:
    """Σ (h(input) − h(response)) + E log|det J|, with a marginal entropy for each unit.

    Args:
        stimuli: `model.stimuli(...)`, an array, a dict of arrays or a result.
        wrt: an earlier node or input. By default, the node's own input.
        groups: each sample's scene, where the stimuli do not know it.
        rbig: also estimate ΔT without the Jacobian.
        pooling_bias: also measure what pooled marginals would change.
        coupled_samples: in a node of over 64 units, how many samples get the costly part of the determinant.
        advance: called with the number of samples done since the last call.
    """
    if coupled_samples < FEWEST_SAMPLES // 2:
        raise InputError(f"coupled_samples must be at least {FEWEST_SAMPLES // 2}, not {coupled_samples}.")
    origin = origin_of(stimuli)
    chain = Chain(model, node, continuous(model, stimuli, seed, groups) if dequantise else stimuli, wrt)
    nodes_to_pool(model, stimuli, [name for name in (chain.wrt, node) if name not in model.numbers])
    is_new = first_visits(corners_of(stimuli, len(chain)))
    if is_new.sum() < FEWEST_SAMPLES:
        raise InputError(f"ΔT needs at least {FEWEST_SAMPLES} samples, and there are {is_new.sum()} distinct ones.")
    found = find_groups(len(chain), origin, groups)
    terms = collect(chain, coupled_samples, seed, advance)
    terms, labels = terms if is_new.all() else terms[is_new], found.labels[is_new]
    change = estimate(chain, terms, labels, str(found), seed, rbig)
    if not pooling_bias:
        return change
    pooled = _pooled_marginal(terms, chain.image, labels, seed)
    return replace(change, pooling_bias=pooled - change.marginal)


def estimate(chain: Chain, terms: Terms, labels: np.ndarray, resampled: str, seed: int, rbig: bool) -> NodeDeltaT:
    options: dict[str, Any] = {"seed": seed, "groups": labels}
    change = of_one_to_one(terms.inputs, terms.outputs, terms.log_dets + terms.coding, **options)
    if terms.coding.any():  # the terms are those of the state itself, and not of its code
        marginal = change.marginal + Estimate.of_mean(terms.coding, method=change.marginal.method, **options)
        change = replace(change, marginal=marginal, jacobian=Estimate.of_mean(terms.log_dets, method="mean", **options))
    by_rbig = None
    if rbig:
        before, after = (information.total_correlation(table, **options) for table in (terms.inputs, terms.outputs))
        by_rbig = before - after
    return NodeDeltaT(
        **vars(change),
        node=chain.target,
        wrt=chain.wrt,
        units=chain.image.size,
        resampled=resampled,
        folded=float(terms.folded.mean()),
        rbig=by_rbig,
    )


def _pooled_marginal(terms: Terms, space: Space, labels: np.ndarray, seed: int) -> Estimate:
    """The marginal term, if the units of each band and channel had one density."""
    bands = coordinate(space.layout, "band")
    bands = np.zeros(space.layout.size, int) if bands is None else bands
    pools = (bands + (bands.max() + 1) * np.arange(space.shape[0])[:, None]).ravel()
    parts = [Estimate.of_mean(terms.coding, method="spacings", seed=seed, groups=labels)]
    for pool in np.unique(pools):
        size = int((units := pools == pool).sum())
        before, after = (
            information.entropy(table[:, units].ravel(), seed=seed, groups=labels.repeat(size))
            for table in (terms.inputs, terms.outputs)
        )
        parts.append((before - after) * size)
    return reduce(operator.add, parts)
