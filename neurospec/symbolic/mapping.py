"""From a divisive normalisation to the Wilson-Cowan network with nearly the same steady state: eq. (2.6).

Both nodes are read for their form, not their names. The normalisation must be

    out = sign · energy / (decay + pool(energy)),   with `pool` linear,

once its gain is moved below the line. The network's open names are then filled so that it reads

    dx/dt = energy - decay·x - W f(x).

Whatever else the network's equation holds, a factor or a further term, is the user's edit and stays. An edit that
leaves this form altogether keeps the values that the node's earlier equations give.
"""

from dataclasses import dataclass, replace

import sympy
from sympy import Expr, Symbol

from neurospec.spec import schema
from neurospec.symbolic import primitives as p
from neurospec.symbolic.arithmetic import simplified
from neurospec.symbolic.derivative import leaves, slope
from neurospec.symbolic.node import OUT, Node, Parameter, inline
from neurospec.symbolic.structure import terms_of

ENERGY = p.OPERAND


class MappingError(Exception):
    def __init__(self, message: str, unknown_name: str = "") -> None:
        super().__init__(message)
        self.unknown_name = unknown_name


@dataclass(frozen=True)
class Derivation:
    """The parts that the mapping found, in the network's symbols, with the normalisation's names qualified."""

    source: str
    mapping: str
    state: Symbol
    energy: Expr
    decay: Expr
    pool: Expr  # linear in OPERAND
    saturation: Expr
    response: Symbol
    energy_per_activity: Expr  # what the pooled energy is taken to be, for each unit of f(x)
    filled: dict[Symbol, Expr]  # each name that was open; an operator's value is linear in OPERAND
    network: Node  # the equations that were matched, with those values
    is_inherited: bool = False  # whether they are earlier equations, and not the node's own


def derive_equivalent(network: Node, source: Node, equivalence: schema.Equivalence) -> Derivation:
    if source.drifts or len(source.inputs) != 1 or source.open_names:
        raise MappingError(f"{source.name!r} must be a static node with one input.")
    if source.needs([OUT]) & set(source.draws):
        raise MappingError(f"{source.name!r} has noise. Put the noise in a node after it.")
    if len(network.drifts) != 1 or len(network.inputs) != 1:
        raise MappingError(f"{network.name!r} must have one input and one state.")
    (state,), (stimulus,) = network.states, network.inputs
    response = p.symbol(equivalence.response)
    if response not in network.parameters:
        raise MappingError(f"{network.name!r} needs the mean response as the parameter {response.name!r}.")
    qualified = source.qualified_names()
    magnitude = source.inlined(OUT).xreplace(qualified | dict.fromkeys(source.inputs, stimulus))
    energy, decay, pool = _split_normalisation(simplified(magnitude), stimulus)

    drift = network.inlined(network.drifts[state])
    filled = _match_energy(drift, energy, state, stimulus, network.open_names)
    filled |= _match_decay(drift, decay, state, network.open_names - set(filled))
    kernel, saturation = _interaction(drift, state, network.open_names)
    if equivalence.mapping == "fitted":  # data give the numbers, so only the energy carries over
        if kernel is not None:
            raise MappingError(
                'the fitted mapping has an equation of its own. Give the node use = "fitted_wilson_cowan", '
                "and run `neurospec calibrate`."
            )
        energy_per_activity = sympy.S.Zero
    elif equivalence.mapping == "first_order":  # e ≈ decay·x in the pool, and f(x) ≈ f′(x̂)·x
        energy_per_activity = decay / slope(saturation, state).xreplace({state: response})
    else:  # exact where the state and the energy have their mean values
        if (mean_energy := qualified.get(p.symbol(equivalence.energy))) is None:
            raise MappingError(f"{source.name!r} needs the mean energy as the parameter {equivalence.energy!r}.")
        energy_per_activity = mean_energy / saturation.xreplace({state: response})
    if kernel is not None:
        if not network.is_constant(energy_per_activity):
            raise MappingError(f"what {kernel} acts on must depend on {state} and parameters alone.")
        coupling = response * pool.xreplace({p.OPERAND: energy_per_activity * p.OPERAND})
        filled[kernel] = inline(coupling, network.variables)
    parts = state, energy, decay, pool, saturation, response, energy_per_activity
    return Derivation(source.name, equivalence.mapping, *parts, filled, with_derived(network, source, filled))


def with_derived(network: Node, source: Node, filled: dict[Symbol, Expr]) -> Node:
    """The network with these values for its open names, and with the numbers of `source` that they rest on."""
    formulas = [parameter.formula for parameter in network.parameters.values()] + list(network.operators.values())
    exprs = [*network.variables.values(), *network.drifts.values(), *network.initial.values(), *formulas]
    exprs += [option for given in network.operators.values() for option in getattr(given, "options", {}).values()]
    used = network.needs(expr for expr in exprs if isinstance(expr, Expr))  # sympy has dropped the W of 0 * W @ f(x)
    if unfilled := sorted(map(str, network.open_names & used - set(filled))):
        raise MappingError(f"nothing gives {unfilled[0]!r} a value.", unfilled[0])
    source = source.renamed(source.qualified_names())
    parameters, operators = {**network.parameters, **source.parameters}, {**network.operators, **source.operators}
    for name, value in filled.items():
        if isinstance(name, p.OperatorName) and name in network.open_names:
            operators[name] = value
        elif name in network.open_names:
            parameters[name] = Parameter(f"{network.name}.{name}", value)
    return replace(network, parameters=parameters, operators=operators, open_names=frozenset())


def _split_normalisation(out: Expr, stimulus: Symbol) -> tuple[Expr, Expr, Expr]:
    """The energy, and the constant and linear parts of energy/response."""
    out = out.replace(p.SignedPower, lambda base, exponent: p.Sign(base) * p.Abs(base) ** exponent)
    factors = [factor for factor in sympy.Mul.make_args(out) if factor != p.Sign(stimulus)]
    energy = sympy.Mul(*(factor for factor in factors if factor.has(stimulus) and not factor.has(p.Apply)))
    divisor = sympy.Mul(*(1 / factor for factor in factors if not factor.has(stimulus) or factor.has(p.Apply)))
    if not energy.has(stimulus) or not divisor.has(stimulus):
        raise MappingError("its output is not an energy divided by a pool of that energy.")
    divisor = divisor.subs(energy, ENERGY)
    if divisor.has(stimulus):
        raise MappingError("the energy that it pools is not the one that it divides.")
    decay, pool = _affine_parts(divisor)
    if decay == 0:
        raise MappingError("its divisor has no constant term, so the network would have no decay.")
    return energy, decay, pool


def _affine_parts(expr: Expr) -> tuple[Expr, Expr]:
    if not expr.has(ENERGY):
        return expr, sympy.S.Zero
    if expr == ENERGY:
        return sympy.S.Zero, expr
    if isinstance(expr, sympy.Add):
        constants, linears = zip(*map(_affine_parts, expr.args), strict=True)
        return sympy.Add(*constants), sympy.Add(*linears)
    if isinstance(expr, p.Apply) and not expr.is_pairwise:
        constant, linear = _affine_parts(expr.operand)
        return expr.func(expr.operator, constant) if constant != 0 else constant, expr.func(expr.operator, linear)
    factor, rest = expr.as_independent(ENERGY, as_Add=False)
    if factor == 1:
        raise MappingError("its divisor is not linear in the energy.")
    constant, linear = _affine_parts(rest)
    return factor * constant, factor * linear


def _match_energy(drift: Expr, energy: Expr, x: Symbol, r: Symbol, unknown: frozenset[Symbol]) -> dict[Symbol, Expr]:
    """The network's drive must be the same function of the input, which settles the names open in it."""
    drives = [term.as_independent(r, as_Add=False)[1] for term in terms_of(drift, {x, r}) if not term.has(x)]
    wilds = {name: sympy.Wild(name.name, exclude=[r]) for drive in drives for name in drive.free_symbols & unknown}
    if not wilds:
        return {}
    for drive in drives:
        found = simplified(p.calls_expanded(energy)).match(simplified(p.calls_expanded(drive)).xreplace(wilds))
        if found and set(found) == set(wilds.values()):
            return {name: found[wild] for name, wild in wilds.items()}
    names = sorted(map(str, wilds))
    raise MappingError(f"the two nodes' energies differ in form, so nothing gives {', '.join(names)} a value.")


def _match_decay(drift: Expr, decay: Expr, x: Symbol, unknown: frozenset[Symbol]) -> dict[Symbol, Expr]:
    """The open name that multiplies the state is the decay; one that divides it is the time constant."""
    for term in terms_of(drift, {x}):
        factor, rest = term.as_independent(x, as_Add=False)
        found = [(name, power) for name, power in factor.as_powers_dict().items() if name in unknown]
        if rest == x and len(found) == 1 and found[0][1] in (1, -1):
            name, power = found[0]
            if all(not other.has(name) for other in terms_of(drift, {x}) if not other.has(x)):
                return {name: decay**power}
    return {}


def _interaction(drift: Expr, x: Symbol, unknown: frozenset[Symbol]) -> tuple[Symbol | None, Expr]:
    """The open operator, and the function of the state that it acts on."""
    uses = sorted((use for use in drift.atoms(p.Apply) if use.operator in unknown), key=str)
    if not uses:
        return None, x
    if len(uses) > 1 or x not in leaves(uses[0].operand) or uses[0].operand.has(p.Apply, p.Own):
        raise MappingError(f"it needs one term such as W @ f({x}), with W left open.")
    return uses[0].operator, uses[0].operand
