"""The values that `equivalent_to` gave a node's open names: where each came from, and whether it makes sense."""

from dataclasses import dataclass

import numpy as np

from neurospec.compiler.scope import Scope
from neurospec.operators.arrays import DOUBLE
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.mapping import Derivation
from neurospec.symbolic.printing import plain

ABSURD = 1e3  # a saturation this many times flatter at the mean response than on the way there


@dataclass(frozen=True)
class DerivedValue:
    name: str
    source: str  # the normalisation
    is_inherited: bool  # whether the node's base was matched to it, because its own equations have left the form
    least: float  # over units. An operator's value is the sum of a unit's weights
    most: float
    absurdity: str  # why the value makes no sense, if it does not


def derived_values(model: Simulator) -> list[DerivedValue]:
    """For every node with `equivalent_to`, at the spec's own size of image."""
    found = []
    for name, derivation in model.graph.derivations.items():
        scope, node = _scope(model, derivation), model.graph.nodes[name]
        for symbol, formula in derivation.filled.items():
            if symbol not in node.parameters and symbol not in node.operators:
                continue
            values = scope.constant(formula.xreplace({p.OPERAND: p.Ones(derivation.state)})).values
            least, most = float(values.min()), float(values.max())
            absurdity = _flat_saturation(scope, derivation) if symbol in node.operators else ""
            if formula in (derivation.decay, 1 / derivation.decay) and not least > 0:
                absurdity = "it is not positive, so a unit does not decay"
            origin = derivation.source, derivation.is_inherited
            found.append(DerivedValue(f"{name}.{symbol}", *origin, least, most, absurdity))
    return found


def _scope(model: Simulator, derivation: Derivation) -> Scope:
    network = derivation.network
    spaces = model.spaces(network.inputs.values())
    inputs = {local: spaces[source] for local, source in network.inputs.items()}
    return Scope(model.spec, network, inputs, model.numbers, DOUBLE)


def _flat_saturation(scope: Scope, derivation: Derivation) -> str:
    x, mean = derivation.state, derivation.response
    if derivation.mapping != "first_order":
        return ""
    tangent = slope(derivation.saturation, x).xreplace({x: mean})
    chord = (derivation.saturation.xreplace({x: mean}) - derivation.saturation.xreplace({x: 0})) / mean
    parts = np.broadcast_arrays(*(scope.constant(part).by_unit() for part in (tangent, chord, mean)))
    slopes, chords, means = (part.ravel() for part in parts)
    with np.errstate(all="ignore"):
        worst = int(np.nanargmin(np.nan_to_num(slopes / chords, nan=1)))
        if not slopes[worst] / chords[worst] < 1 / ABSURD:
            return ""
    return (
        f"the mapping divides it by the slope of {plain(derivation.saturation)} at the mean response, which is "
        f"{slopes[worst]:.2g} where {mean} is {means[worst]:.3g}. Scale the saturation to the response, as in "
        f'{mean}*tanh({x}/{mean}), or use mapping = "operating_point"'
    )
