"""What `jacobian --symbolic` prints: each node's Jacobian, the chain through them, and the log-determinant."""

from dataclasses import dataclass, field

from sympy import Matrix

from neurospec.calculus.chain import Link, find_links
from neurospec.calculus.entries import Entries
from neurospec.compiler.scope import Scope
from neurospec.operators.arrays import Arrays
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic import jacobian as forms
from neurospec.symbolic.node import OUT
from neurospec.symbolic.notation import Notation, expressions_in

__all__ = ["Formulas", "SymbolicJacobian"]


@dataclass
class Formulas:
    """One node's part of a `SymbolicJacobian`. Each formula is a string of the form `left = right`.

    Attributes:
        jacobians: the node's Jacobian by each of its inputs that the chain passes through, or by the parameter.
        log_det: the log-determinant of each Jacobian by an input, where that Jacobian is square.
        entries: the Jacobians entry by entry, if that was asked for.
        where: the definitions of the symbols that the other formulas use.
    """

    jacobians: list[str] = field(default_factory=list)
    log_det: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    where: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SymbolicJacobian:
    """A Jacobian as formulas, as `Model.symbolic_jacobian` gives it. Print it to see them all.

    Attributes:
        nodes: the `Formulas` of each node on the way, by name, from the first node to the last.
        chain: the chain rule that joins those nodes' Jacobians, or None if there is only one node.
        is_latex: whether the formulas are LaTeX, and not plain text.

    Example:
        >>> import neurospec
        >>> model = neurospec.loads('inputs.r.shape = [3]\\nnodes.n.equations = "out = r**2"')
        >>> model.symbolic_jacobian("n").nodes["n"].jacobians
        ['∂n/∂r = diag(2*r)']
    """

    nodes: dict[str, Formulas]
    chain: str | None
    is_latex: bool

    def __str__(self) -> str:
        blocks = [[self.chain]] if self.chain else []
        for name, node in reversed(self.nodes.items()):
            main = [*node.jacobians, *node.log_det, *node.entries]
            if self.is_latex:
                blocks.append([*main, *node.where])
            else:
                blocks.append([f"{name}:", *(f"  {line}" for line in main)])
                blocks[-1] += ["  where"] * bool(node.where) + [f"    {line}" for line in node.where]
        return "\n\n".join(aligned(block) if self.is_latex else "\n".join(block) for block in blocks)


def aligned(equations: list[str]) -> str:
    return (
        "\\begin{align*}\n" + " \\\\\n".join(line.replace(" = ", " &= ", 1) for line in equations) + "\n\\end{align*}"
    )


def symbolic_jacobian(
    model: Simulator, target: str, wrt: str | None, is_latex: bool, entries: bool
) -> SymbolicJacobian:
    notation = Notation(is_latex)
    wrt, links = find_links(model.graph, target, wrt)
    spaces = model.spaces(model.graph.upstream([links[-1].node.name]))
    nodes, reached = {}, {wrt: ""}
    for link in links:
        inputs = {name: spaces[source] for name, source in link.node.inputs.items()}
        scope = Scope(model.spec, link.node, inputs, model.numbers, Arrays())
        label = link.node.name if link.variable == OUT else target
        nodes[label] = _formulas(link, label, scope, notation, entries)
        terms = [
            notation.product(*filter(None, [notation.derivative(label, source), reached[source]]))
            for source in dict.fromkeys(link.moved.values())
        ]
        reached[label] = terms[0] if len(terms) == 1 else notation.bracket(" + ".join(terms))
    chain = f"{notation.derivative(label, wrt).replace('∂', 'd').replace(chr(92) + 'partial', 'd')} = {reached[label]}"
    return SymbolicJacobian(nodes, chain if len(links) > 1 else None, is_latex)


def _formulas(link: Link, label: str, scope: Scope, notation: Notation, with_entries: bool) -> Formulas:
    node, found, shown = link.node, Formulas(), []

    def size(form: forms.Form) -> tuple[int, int]:
        match form:
            case forms.Diagonal():
                return scope.space(form.rows).joined(scope.space(form.columns)).size, scope.space(form.columns).size
            case forms.Linear():
                return scope.space(form.use).size, scope.space(form.use.operand).size
            case forms.Blocks():
                return sum(scope.space(f).size for f in form.rows), sum(scope.space(f).size for f in form.columns)
        parts = forms.children(form)
        return size(parts[0])[0], size(parts[-1])[1]

    def is_square(form: forms.Form) -> bool:
        return len(set(size(form))) == 1

    for source in dict.fromkeys(link.moved.values()):
        names = [name for name in link.moved if link.moved[name] == source]
        form = forms.add(forms.Jacobians(node, name, expand=False).total(link.variable) for name in names)
        head = notation.derivative(label, source)
        found.jacobians.append(f"{head} = {notation.matrix(form)}")
        shown += expressions_in(form)
        if form and names[0] in node.inputs and is_square(form):
            terms = notation.log_det_terms(form, lambda expr: scope.space(expr).size == 1, is_square)
            found.log_det.append(f"{notation.log_det(head)} = {notation.sum(terms)}")
            found.where.append(f"d = {size(form)[0]}")
        if form and with_entries:
            writer = Entries(scope)
            for name, matrix in ({"J": writer.matrix(form)} | writer.inverted).items():
                found.entries += _listed(name, matrix, notation)
    renamed = [
        f"{notation.expr(name)} = {notation.name(source)}"
        for name, source in node.inputs.items()
        if name.name != source
    ]
    found.where = list(dict.fromkeys([*renamed, *found.where, *notation.legend(node, shown)]))
    return found


def _listed(name: str, matrix: Matrix, notation: Notation) -> list[str]:
    if notation.is_latex:
        rows = r" \\ ".join(" & ".join(map(notation.expr, row)) for row in matrix.tolist())
        return [rf"{name} = \begin{{bmatrix}}{rows}\end{{bmatrix}}"]
    return [f"{name}[{i},{j}] = {notation.expr(matrix[i, j])}" for i in range(matrix.rows) for j in range(matrix.cols)]
