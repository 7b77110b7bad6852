"""A model as a notebook shows it: Markdown with a picture of its graph, and its equations in LaTeX."""

import base64
import io
import re
from collections.abc import Iterable

from sympy import Expr

from neurospec.plots.graph import plot_graph
from neurospec.simulation.simulator import Simulator
from neurospec.symbolic import primitives as p
from neurospec.symbolic.node import OUT, Node
from neurospec.symbolic.printing import latex

DOTS_PER_INCH = 80


def as_markdown(model: Simulator) -> str:
    document = model.spec.document
    picture = io.BytesIO()
    plot_graph(model.graph, model.spaces(), across=True).savefig(picture, format="png", dpi=DOTS_PER_INCH)
    parts = [
        _heading(model.name, document.description),
        f"![The graph of the nodes](data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()})",
    ]
    for name, node in model.graph.nodes.items():
        parts += [_heading(name, document.nodes[name].description), _equations(node)]
    return "\n\n".join(parts)


def _heading(name: str, description: str) -> str:
    return f"**{_as_text(name)}**" + (f": {_as_text(description)}" if description else "")


def _as_text(text: str) -> str:
    """Words that cannot act as Markdown or HTML. A span keeps the two signs of a formula from finding each other."""
    escaped = re.sub(r"[^\w ,]|_", lambda found: f"&#{ord(found[0])};", " ".join(text.split()))
    return re.sub("&#(36|92);", r"<span>\g<0></span>", escaped)


def _equations(node: Node) -> str:
    variables = {name: value for name, value in node.variables.items() if name in node.texts}
    sides = [(latex(name), value) for name, value in variables.items() if name != OUT]
    sides += [(rf"\frac{{d{latex(state)}}}{{dt}}", drift) for state, drift in node.drifts.items()]
    sides += [(latex(OUT), variables[OUT])] if OUT in variables else []
    functions = _functions(value for _, value in sides)
    sides += [(latex(p.Call(p.Opaque(one), *one.variables)), one.body) for one in sorted(functions)]
    lines = [f"{left} &= {latex(right)}" for left, right in sides]
    return "$$\n\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}\n$$"


def _functions(exprs: Iterable[Expr]) -> set[p.Definition]:
    """The functions that these call, directly or through each other."""
    called = {call.definition for expr in exprs for call in expr.atoms(p.Call)}
    return called | _functions(one.body for one in called) if called else called
