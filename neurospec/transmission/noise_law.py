"""The distribution of a noisy node's responses to a stimulus, read from its equations."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, cast

import numpy as np
import sympy
from sympy import Expr, Symbol

from neurospec.compiler.scope import Scope
from neurospec.engine.plan import locate
from neurospec.errors import InputError
from neurospec.operators.arrays import DOUBLE
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import slope
from neurospec.symbolic.node import OUT, Node, inline
from neurospec.symbolic.noise import is_affine

VARIANCE, GAIN = p.symbol("noise[variance]"), p.symbol("noise[gain]")  # no equation can have these names
KNOWN_FORMS = "The known forms are mean + spread * normal(), and poisson(rate) times a constant."

SomeModel = TypeVar("SomeModel", bound=Simulator)


@dataclass(frozen=True, eq=False)
class NoiseLaw:
    """Given the stimulus, the node's units are independent, and each is Gaussian or Poisson.

    `mean` and `variance` are models without the noise, in which the node gives that moment, so they have Jacobians.
    Under Poisson's law both are the count's, whatever constant multiplies it in the node. `average` has that constant.
    """

    kind: Literal["gaussian", "poisson"]
    node: str
    mean: Simulator
    variance: Simulator
    average: Simulator

    def moments(self, stimuli: Any, **settings: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance, each as (sample, unit). The settings are those of `Model.simulate`."""
        names = [self.node, f"{self.node}.{VARIANCE}", f"{self.node}.{GAIN}"]
        result = self.mean.simulate(stimuli, names, **settings)
        shape = (result.count, *result.spaces[self.node].shape)
        mean, variance, gain = (
            np.broadcast_to(result.arrays[name].reshape(-1, *result.spaces[name].shape), shape).reshape(shape[0], -1)
            for name in names
        )
        if variance.min() < 0:
            what = "rate" if self.kind == "poisson" else "variance"
            raise InputError(f"The noise of {self.node!r} has a negative {what}, {variance.min():.3g}.")
        if not gain.all():
            raise InputError(f"A count in {self.node!r} is multiplied by 0, so the node does not tell it.")
        return mean, variance


def noisy_nodes(model: Simulator, node: str) -> list[str]:
    """The nodes whose noise reaches this one, which may be among them."""
    nodes = (model.graph.nodes.get(name) for name in model.graph.upstream([node.partition(".")[0]]))
    return [found.name for found in nodes if found and found.draws]


def noise_law(model: Simulator, node: str) -> NoiseLaw:
    """Read a node's noise from its equations, or refuse if its likelihood is not surely one of the known forms.

    >>> import neurospec
    >>> model = neurospec.loads('inputs.u.shape = [2]\\nnodes.n.equations = "out = 2*u + u * normal()"')
    >>> noise_law(model, "n").moments([[1, 3]])
    (array([[2., 6.]], dtype=float32), array([[1., 9.]], dtype=float32))
    """
    given, noisy = model.graph.node(node), noisy_nodes(model, node)
    if earlier := [name for name in noisy if name != node]:
        raise InputError(
            f"The noise of {earlier[0]!r} passes through {node!r}, whose likelihood is then not known. "
            f"Use {earlier[0]!r} itself, or move the noise to the last equation."
        )
    draws = set(given.draws)
    if given.needs([*given.drifts.values(), *given.initial.values()]) & draws:
        raise InputError(f"The noise of {node!r} drives a state, so its likelihood is not known. {KNOWN_FORMS}")
    random = {name: expr for name, expr in given.variables.items() if given.needs([expr]) & draws}
    if OUT not in random:
        raise InputError(f"The node {node!r} has no noise. Add normal() or poisson(rate) to its result.")
    out = p.calls_expanded(inline(OUT, random))
    used = sorted(out.free_symbols & draws, key=str)
    if any(use.has(*used) for use in out.atoms(p.Apply)) or _shares_a_draw(model, given, used):
        raise InputError(f"The units of {node!r} share their noise, and only independent noise has a known likelihood.")
    if out.has(p.Poisson):
        mean, variance, gain = _poisson(given, out, used)
    else:
        mean, variance, gain = _gaussian(given, out, used)
    rest = {name: expr for name, expr in given.variables.items() if name not in random}

    def giving(result: Expr) -> Simulator:
        variables = rest | {OUT: result * p.Ones(mean + variance), VARIANCE: variance, GAIN: gain}
        texts = {**given.texts, VARIANCE: given.texts[OUT], GAIN: given.texts[OUT]}
        return _with_node(model, replace(given, variables=variables, texts=texts, draws={}))

    counts = out.atoms(p.Poisson)
    average = out.xreplace(dict.fromkeys(counts, mean)) if counts else mean
    law = NoiseLaw("poisson" if counts else "gaussian", node, giving(mean), giving(variance), giving(average))
    if law.mean.spaces([node]) != model.spaces([node]):
        raise InputError(
            f"The units of {node!r} all have one mean and one variance. Give each its own, as from a list."
        )
    return law


def without_noise(model: SomeModel, name: str) -> SomeModel:
    """A model in which a node, or `node.variable`, gives its average over trials."""
    owner, variable = locate(model.graph, name)
    noisy = noisy_nodes(model, owner)
    if not noisy:
        return model
    node = model.graph.node(owner)
    if noisy == [owner] and not node.needs([variable, *node.drifts.values(), *node.initial.values()]) & set(node.draws):
        return model
    if variable != OUT:
        raise InputError(f"{name!r} is noisy, and an average over trials is known only for a node's result.")
    return cast(SomeModel, noise_law(model, owner).average)


def _gaussian(node: Node, out: Expr, draws: list[Symbol]) -> tuple[Expr, Expr, Expr]:
    if not is_affine(out, set(draws)):
        raise InputError(f"The noise of {node.name!r} passes through a function, so it is not Gaussian. {KNOWN_FORMS}")
    variance = sympy.Add(*(slope(out, draw) ** 2 for draw in draws))
    return out.xreplace(dict.fromkeys(draws, sympy.S.Zero)), variance, sympy.S.One


def _poisson(node: Node, out: Expr, draws: list[Symbol]) -> tuple[Expr, Expr, Expr]:
    count, stand_in = next(iter(out.atoms(p.Poisson))), p.symbol("noise[count]")
    scaled = out.xreplace({count: stand_in})
    others = scaled.xreplace({stand_in: sympy.S.One})
    if len(draws) > 1 or not is_affine(scaled, {stand_in}) or not node.is_constant(others):
        raise InputError(f"The result of {node.name!r} is not a plain count. {KNOWN_FORMS}")
    return count.args[0], count.args[0], slope(scaled, stand_in)


def _shares_a_draw(model: Simulator, node: Node, draws: list[Symbol]) -> bool:
    spaces = model.spaces(node.inputs.values()) if node.inputs else {}
    inputs = {name: spaces[source] for name, source in node.inputs.items()}
    scope = Scope(model.spec, node, inputs, model.numbers, DOUBLE)
    return any(scope.space(draw).shape != scope.space(OUT).shape for draw in draws)


def _with_node(model: Simulator, node: Node) -> Simulator:
    changed = copy.copy(model)
    changed.graph = replace(model.graph, nodes={**model.graph.nodes, node.name: node})
    return changed
