"""Jacobians as sums of products of diagonals and operators, with the inverses and blocks of steady states.

This one form prints as mathematics, applies matrix-free and expands to a dense matrix.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sympy import Expr, Symbol

from neurospec.symbolic import primitives as p
from neurospec.symbolic.derivative import ONE, ZERO, gate_of, leaves, one_sided, oriented, slope, times
from neurospec.symbolic.discontinuity import held_drift
from neurospec.symbolic.node import OUT, Node, TooLargeError
from neurospec.symbolic.pairwise import with_operand

MAX_FACTORS = 20_000


@dataclass(frozen=True, eq=False)
class Diagonal:
    """∂rows/∂columns, unit by unit. Where `columns` has fewer units than `rows`, it broadcasts."""

    value: Expr
    rows: Expr
    columns: Expr


@dataclass(frozen=True, eq=False)
class Linear:
    use: p.Apply


@dataclass(frozen=True, eq=False)
class Pairs(Linear):
    """The operator's weights, each times the value that the pairwise operand has for its two units."""


@dataclass(frozen=True, eq=False)
class Sum:
    parts: tuple["Form", ...]
    size: int


@dataclass(frozen=True, eq=False)
class Product:
    parts: tuple["Form", ...]
    size: int


@dataclass(frozen=True, eq=False)
class Inverse:
    of: "Form"


@dataclass(frozen=True, eq=False)
class Blocks:
    """A matrix of forms between stacked fields. None is a block of zeros."""

    entries: tuple[tuple["Form | None", ...], ...]
    rows: tuple[Expr, ...]
    columns: tuple[Expr, ...]


Form = Diagonal | Linear | Sum | Product | Inverse | Blocks


def children(form: Form) -> list[Form]:
    if isinstance(form, Blocks):
        return [entry for row in form.entries for entry in row if entry]
    return [form.of] if isinstance(form, Inverse) else list(getattr(form, "parts", ()))


def unwrapped(form: Form | None) -> Form | None:
    """Without the identities round a lone factor."""
    if isinstance(form, Product):
        parts = [part for part in form.parts if getattr(part, "value", None) != 1]
        return parts[0] if len(parts) == 1 else form
    return form


def _size(parts: Iterable[Form]) -> int:
    size = sum(getattr(part, "size", 1) for part in parts)
    if size > MAX_FACTORS:
        raise TooLargeError(f"This Jacobian has more than {MAX_FACTORS:,} factors. Split the node.")
    return size


def add(terms: Iterable[Form | None]) -> Form | None:
    flat = [part for term in terms if term for part in (term.parts if isinstance(term, Sum) else [term])]
    diagonals = [part for part in flat if isinstance(part, Diagonal)]
    parts: list[Form] = [part for part in flat if not isinstance(part, Diagonal)]
    if (total := sum((diagonal.value for diagonal in diagonals), ZERO)) != 0:
        parts.insert(0, Diagonal(total, diagonals[0].rows, diagonals[0].columns))
    return Sum(tuple(parts), _size(parts)) if len(parts) > 1 else next(iter(parts), None)


def multiply(*factors: Form | None) -> Form | None:
    parts: list[Form] = []
    for factor in factors:
        if factor is None:
            return None
        for part in factor.parts if isinstance(factor, Product) else [factor]:
            last = parts[-1] if parts else None
            if isinstance(part, Diagonal) and isinstance(last, Diagonal):
                parts[-1] = Diagonal(times(last.value, part.value), last.rows, part.columns)
            elif isinstance(part, Diagonal) and isinstance(last, Sum) and gate_of(part.value) is not None:
                # The gate must meet each term's slope, which may be infinite where the gate is shut.
                parts[-1] = add(multiply(term, part) for term in last.parts) or last
            else:
                parts.append(part)
    return Product(tuple(parts), _size(parts)) if len(parts) > 1 else parts[0]


class Jacobians:
    """The Jacobians of one node's expressions by one symbol: an input, a state, a variable or a parameter.

    With `expand`, formulas of operators are written out, as computing needs. Without, they keep their names.
    """

    def __init__(self, node: Node, by: Symbol, expand: bool = True, cause: "Jacobians | None" = None) -> None:
        """`cause` is what moves `by`, if that is a state."""
        self.node, self.by, self.expand, self.cause = node, by, expand, cause
        formulas = {name: given.formula for name, given in node.parameters.items() if given.formula is not None}
        self.definitions: Mapping[Symbol, Expr] = {**formulas, **node.variables}
        self.known: dict[Symbol, Form | None] = {by: Diagonal(ONE, by, by)}

    def partial(self, expr: Expr, rows: Expr | None = None) -> Form | None:
        """With the states held fixed."""
        expr = self.node.expanded(expr) if self.expand else expr
        for variable in self.node.variables_behind([expr]):  # in order, so that a long chain needs no deep recursion
            self._of_symbol(variable)
        return add(multiply(form, self._of_symbol(name)) for name, form in self._direct(expr, rows).items())

    def of_drift(self, state: Symbol, sign: int = 1) -> Form | None:
        """A drift may have fewer units than its state, as a global input does, so its rows are the state's."""
        return self.partial(sign * held_drift(self.node, state), rows=state)

    def total(self, variable: Symbol = OUT) -> Form | None:
        """With the states following to their new steady state."""
        node = self.node
        drives = [self.of_drift(state) for state in node.states]
        if not any(drives):
            return self.partial(variable)
        reads = [Jacobians(node, state, self.expand, self).partial(variable) for state in node.states]
        restoring = restoring_form(node, self.expand)
        if len(node.states) == 1:
            through_states = multiply(reads[0], Inverse(restoring), drives[0])
        else:
            read = Blocks((tuple(reads),), (variable,), node.states)
            drive = Blocks(tuple((form,) for form in drives), node.states, (self.by,))
            through_states = multiply(read, Inverse(restoring), drive)
        return add([self.partial(variable), through_states])

    def _moves(self, expr: Expr) -> bool:
        return any(self._of_symbol(name) for name in expr.free_symbols)

    def _of_symbol(self, name: Symbol) -> Form | None:
        if name not in self.known:
            self.known[name] = self.partial(self.definitions[name]) if name in self.definitions else None
        return self.known[name]

    def _direct(self, expr: Expr, rows: Expr | None = None) -> dict[Symbol, Form | None]:
        """By each symbol written in `expr`. Grouping by symbol is what leaves a shared factor outside a sum."""
        terms: dict[Symbol, list[Form | None]] = {}
        for leaf in leaves(expr):
            if not self._moves(leaf) or (value := slope(expr, leaf)) == 0:
                continue
            outer = Diagonal(one_sided(value, (self.cause or self)._moves), expr if rows is None else rows, leaf)
            if isinstance(leaf, p.Apply) and leaf.is_pairwise:
                for name, inner in self._of_pairs(leaf):
                    terms.setdefault(name, []).append(multiply(outer, inner))
            elif isinstance(leaf, p.Apply):
                for name, inner in self._direct(leaf.operand).items():
                    terms.setdefault(name, []).append(multiply(outer, Linear(leaf), inner))
            else:
                terms.setdefault(leaf, []).append(outer)
        return {name: add(forms) for name, forms in terms.items()}

    def _of_pairs(self, use: p.Apply) -> Iterator[tuple[Symbol, Form | None]]:
        """A sender's field acts through the weights. The receiver's acts on its own unit, by the sum of its slopes."""
        for leaf in leaves(use.operand):
            if not self._moves(leaf) or (value := slope(oriented(use.operand), leaf)) == 0:
                continue
            slopes = with_operand(use, one_sided(value, (self.cause or self)._moves))
            field = leaf.args[0] if isinstance(leaf, p.Own) else leaf
            if isinstance(leaf, p.Own):
                outer: Form | None = Diagonal(slopes, use, field)
            elif slopes.is_pairwise:
                outer = multiply(Diagonal(ONE, use, slopes), Pairs(slopes), Diagonal(ONE, use.operand, leaf))
            else:
                outer = multiply(
                    Diagonal(ONE, use, slopes), Linear(slopes), Diagonal(slopes.operand, use.operand, leaf)
                )
            yield from ((name, multiply(outer, inner)) for name, inner in self._direct(field).items())


def restoring_form(node: Node, expand: bool = True) -> Form:
    """−∂drift/∂state, over all the states. A steady state is stable if its eigenvalues have positive real parts."""
    by_state = [Jacobians(node, state, expand) for state in node.states]
    rows = tuple(tuple(by.of_drift(state, -1) for by in by_state) for state in node.states)
    single = rows[0][0] if len(rows) == 1 else None
    return single or Blocks(rows, node.states, node.states)
