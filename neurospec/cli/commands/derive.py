"""`neurospec derive`."""

from dataclasses import asdict
from typing import Annotated

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.derived import described
from neurospec.cli.output import report
from neurospec.errors import InputError


@command("derive")
def derive(
    spec: o.Spec,
    source: Annotated[
        str | None, typer.Option("--from", help="Derive the Wilson-Cowan network of this normalisation node.")
    ] = None,
    mapping: Annotated[
        str | None,
        typer.Option(help="The mapping to derive: first_order or operating_point. By default, the one in the spec."),
    ] = None,
    latex: Annotated[bool, typer.Option("--latex", help="Print LaTeX.")] = False,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Show how a Wilson-Cowan network is derived from divisive normalisation."""
    from neurospec.calculus.derived import derived_values
    from neurospec.calculus.formulas import aligned
    from neurospec.symbolic.notation import Notation
    from neurospec.symbolic.steps import derivation_steps

    model = o.load_model(spec, assignments)
    if "fitted" in ([mapping] if mapping else [found.mapping for found in model.graph.derivations.values()]):
        raise InputError("The fitted mapping needs data, so it has no derivation. See `neurospec calibrate`.")
    names = [name for name, found in model.graph.derivations.items() if source in (None, found.source)]
    if not names and source is None:
        raise InputError(f"No node of {model.name} has 'equivalent_to'. Name a normalisation with --from.")
    changes: dict[str, object] = {}
    if not names and source is not None:
        names, stimulus = [f"{source}_network"], next(iter(model.graph.node(source).inputs.values()), source)
        network = {"use": "wilson_cowan", "inputs": {"r": stimulus}, "parameters": {"xhat": 1}}
        changes |= {f"nodes.{names[0]}": network | {"equivalent_to": {"node": source}}}
    changes |= {f"nodes.{name}.equivalent_to.mapping": mapping for name in names if mapping}
    has_numbers = all(name in model.graph.nodes for name in names)  # a network made for --from has no mean response
    model = model.with_parameters(changes)
    graph, notation = model.graph, Notation(latex)
    sections = {
        title: steps for name in names for title, steps in derivation_steps(graph.derivations[name], notation).items()
    }
    paragraphs = []
    for title, steps in sections.items():
        lines = [title]
        for number, step in enumerate(steps, start=1):
            lines += [
                f"{number}. {step.reason}",
                *([aligned(step.equations)] if latex else (f"     {e}" for e in step.equations)),
            ]
        paragraphs.append("\n".join(line.replace("_", r"\_") if latex and line[0] != "\\" else line for line in lines))
    derived = [value for value in derived_values(model) if has_numbers and value.name.partition(".")[0] in names]
    facts = {title: list(map(asdict, steps)) for title, steps in sections.items()}
    report(
        facts | {"derived": list(map(asdict, derived))}, as_json, *paragraphs, *([] if latex else described(derived))
    )
