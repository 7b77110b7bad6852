"""The commands that handle specs without running them: check, list, new, graph and schema."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.derived import described
from neurospec.cli.output import report, table


@command("check")
def check(spec: o.Spec, assignments: o.Set = None, as_json: o.Json = False) -> None:
    """Check a spec's keys, equations and shapes for mistakes."""
    from neurospec.calculus.derived import derived_values

    model = o.load_model(spec, assignments)
    spaces, nodes = model.spaces(), model.graph.nodes
    rows = [
        {
            "name": name,
            "kind": "input" if name not in nodes else "dynamical" if nodes[name].drifts else "static",
            "shape": space.user_shape,
            "inputs": list(model.graph.wiring.predecessors(name)),
        }
        for name, space in spaces.items()
    ]
    lines = ([row["name"], row["kind"], str(spaces[str(row["name"])]), ", ".join(row["inputs"])] for row in rows)  # type: ignore[arg-type]
    summary = table(["node", "kind", "output", "from"], lines)
    derived = derived_values(model)
    facts = {"model": model.name, "valid": True, "nodes": rows, "derived": list(map(asdict, derived))}
    report(facts, as_json, f"{model.name} is valid.", summary, *described(derived))


@command("list")
def list_specs(as_json: o.Json = False) -> None:
    """List the shipped specs and templates."""
    from neurospec.spec.library import shipped_specs, shipped_templates
    from neurospec.spec.source import read_source

    found = {
        kind: {name: read_source(path).data.get("description", "") for name, path in shipped.items()}
        for kind, shipped in (("specs", shipped_specs()), ("templates", shipped_templates()))
    }
    report(found, as_json, *(table([kind[:-1], "description"], entries.items()) for kind, entries in found.items()))


@command("new")
def new(
    path: Annotated[Path, typer.Argument(help="The file to make: .toml (the default) or .yaml.")],
    base: Annotated[str, typer.Option("--from", help="The spec to start from.")] = "retina_v1_wc",
    node: Annotated[
        str | None, typer.Option(help="The node whose equations are written out for you to edit. By default, the last.")
    ] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Copy the whole spec into the new file, instead of extending it.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Start your own spec from an existing one.

    The new file extends the other spec, and has one node's equations written out for you to edit.
    """
    from neurospec.spec.starter import write_starter

    written = write_starter(path, base, node, whole)
    report({"path": written, "base": base}, as_json, f"Wrote {written}. Edit it, then: neurospec simulate {written}")


@command("graph")
def graph(
    spec: o.Spec,
    assignments: o.Set = None,
    dot: Annotated[bool, typer.Option("--dot", help="Print the graph in Graphviz's DOT language.")] = False,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Show how a spec's nodes are connected."""
    import networkx

    model = o.load_model(spec, assignments)
    wiring = model.graph.wiring
    if plot:
        from neurospec.plots.graph import plot_graph
        from neurospec.plots.style import save

        save(plot_graph(model.graph, model.spaces()), plot)
    statements = [*(f'"{name}"' for name in model.graph.names), *(f'"{a}" -> "{b}"' for a, b in wiring.edges)]
    lines = (
        ["digraph {", *(f"  {line};" for line in statements), "}"] if dot else networkx.generate_network_text(wiring)
    )
    report({"nodes": model.graph.names, "edges": list(wiring.edges)}, as_json, "\n".join(lines))


@command("schema")
def schema(as_json: o.Json = True) -> None:
    """Print the JSON Schema of specs, for editors."""
    from neurospec.spec.schema import Document

    report(Document.model_json_schema(), as_json=True)
