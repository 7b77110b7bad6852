"""The mapping between a normalisation and a Wilson-Cowan network, step by step and in both directions."""

from dataclasses import dataclass

import sympy

from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.mapping import Derivation
from neurospec.symbolic.notation import Notation
from neurospec.symbolic.printing import latex_operator


@dataclass(frozen=True)
class Step:
    reason: str
    equations: list[str]


def derivation_steps(found: Derivation, notation: Notation) -> dict[str, list[Step]]:
    network = found.network
    x, mean, decay, f = found.state, found.response, found.decay, found.saturation
    e = p.symbol("e" if x.name != "e" else "energy")
    kernel = next((name for name in found.filled if isinstance(name, p.OperatorName)), p.OperatorName("W"))
    is_first_order = found.mapping == "first_order"

    def pool(operand: sympy.Expr) -> sympy.Expr:
        return found.pool.xreplace({p.OPERAND: operand})

    def equation(left: sympy.Expr, right: sympy.Expr) -> str:
        return f"{notation.expr(left)} = {notation.expr(right)}"

    def definition(name: sympy.Symbol, value: sympy.Expr) -> str:
        if not isinstance(name, p.OperatorName):
            return equation(name, value)
        return f"{notation.pick(name.name, latex_operator(name))} = {notation.operator_formula(network, value)}"

    alpha = next((name for name, value in found.filled.items() if value == decay), p.symbol("alpha"))
    steady = equation(e, alpha * x + p.Apply(kernel, f))
    forward = [
        Step(
            f"Take the size {x} of the response of {found.source}, and its energy.",
            [equation(x, e / (decay + pool(e))), equation(e, found.energy)],
        ),
        Step("Isolate the unpooled energy.", [equation(e, decay * x + x * pool(e))]),
    ]
    if is_first_order:
        tangent = slope(f, x).xreplace({x: mean})
        forward += [
            Step(
                "In the pool, put the energy that would give this response with no pooling.",
                [equation(e, decay * x + x * pool(decay * x))],
            ),
            Step(f"Freeze the outer {x} at the mean response.", [equation(e, decay * x + mean * pool(decay * x))]),
            Step("The steady state of a plain Wilson-Cowan network is (2.5).", [steady]),
            Step(
                "Put the saturation's slope at the mean response for the saturation.",
                [equation(e, alpha * x + p.Apply(kernel, tangent * x))],
            ),
        ]
        back = alpha / tangent
    else:
        pooled = found.energy_per_activity * f
        forward += [
            Step(
                "In the pool, scale the saturation to the mean energy. This is exact at the means.",
                [equation(e, decay * x + x * pool(pooled))],
            ),
            Step(f"Freeze the outer {x} at the mean response.", [equation(e, decay * x + mean * pool(pooled))]),
            Step("The steady state of a plain Wilson-Cowan network is (2.5).", [steady]),
        ]
        back = found.energy_per_activity
    forward.append(Step("Match the terms.", [definition(name, value) for name, value in found.filled.items()]))
    use = f"{network.name} puts these in its own equation. A factor or term beyond (2.5) is not mapped."
    if found.is_inherited:
        use = f"The equations of {network.name} have left this form, so it keeps the values of its base, which had:"
    forward.append(Step(use, [equation(sympy.S.Zero, network.drifts[x])]))
    recovered = p.Apply(kernel, p.OPERAND / back) / mean
    backward = [
        Step("Start from the steady state of a plain Wilson-Cowan network.", [steady]),
        Step(
            "Make the same approximation the other way: the saturation stands for the energy.",
            [equation(e, alpha * x + p.Apply(kernel, e / back))],
        ),
        Step(
            f"Let the pooled term grow with {x}, as it does in a normalisation.",
            [equation(e, alpha * x + x * recovered.xreplace({p.OPERAND: e}))],
        ),
        Step(f"Solve for {x}.", [equation(x, e / (alpha + recovered.xreplace({p.OPERAND: e})))]),
        Step(
            "Match the terms. A gain common to the normalisation's numerator and denominator is free.",
            [
                equation(decay, alpha),
                f"{notation.operator_formula(network, found.pool)} = {notation.operator_formula(network, recovered)}",
            ],
        ),
    ]
    return {
        f"From {found.source} to {network.name} ({found.mapping})": forward,
        f"From {network.name} to {found.source}": backward,
    }
