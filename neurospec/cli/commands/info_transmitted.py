"""`neurospec info transmitted`."""

from typing import Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.commands import info as i
from neurospec.cli.output import progress, report, table

PATCHES_FOR_FEW_UNITS, PATCHES = 8192, 256


@command("transmitted", i.info)
def transmitted(
    spec: o.Spec,
    inputs: o.Inputs = None,
    node: Annotated[
        str | None, typer.Option(help="The node to measure, which must have noise. By default, the last.")
    ] = None,
    unit: o.Units = None,
    exhaustive: Annotated[
        bool,
        typer.Option(
            "--exhaustive", help="Treat the stimuli as the complete set, all equally likely, and not as a sample."
        ),
    ] = False,
    patches: o.Patches = None,
    seed: o.Seed = 0,
    assignments: o.Set = None,
    assume: o.Assume = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Measure how much a node's noisy responses tell about the stimulus.

    This gives bounds in bits, and the Fisher information.
    """
    from neurospec.delta_t.stimuli import find_groups, origin_of
    from neurospec.errors import InputError, SingularError
    from neurospec.transmission import bounds, fisher, nodes

    model, units = o.load_model(spec, assignments), o.whole_numbers("unit", unit)
    node = node or nodes.last_noisy_node(model)
    size = len(units) if units else model.spaces([node])[node].size
    if exhaustive:
        stimuli = o.open_inputs(model, inputs, patches, seed, assume)
    else:
        usual = PATCHES_FOR_FEW_UNITS if size <= i.SMALL else PATCHES
        stimuli = i.stimuli_for(model, inputs, patches, lambda _: usual, seed, assume)
    with progress("Measuring", None):
        channel = nodes.source_channel(model, node, stimuli, units)
        groups = find_groups(len(channel), origin_of(stimuli))
        found = bounds.transmitted(channel, groups.labels, seed, exhaustive)
        try:
            local, why = fisher.mean_fisher_information(model, node, stimuli, units, seed), ""
        except (SingularError, InputError) as error:
            local, why = None, f"There is no Fisher information: {error}"

    named = {"these stimuli": found} if exhaustive else {"lower bound": found.lower, "upper bound": found.upper}
    rows = [[name, estimate.shown, estimate.method] for name, estimate in named.items()]
    law = "Poisson" if channel.variances is None else "Gaussian"
    heading = (
        f"{model.name}: {node} transmits {found}.\n"
        f"Units: {found.units:,}. Noise: {law}. Mean response: {found.mean_response:.4g}. Stimuli: {len(channel):,}."
    )
    data: dict[str, Any] = {"model": model.name, "node": node, "noise": law.lower(), "exhaustive": exhaustive}
    data |= found.as_dict() | {"fisher_information": local and local.as_dict()}
    if local:
        why = (
            f"Fisher information about one value of {local.wrt}, at the median of {len(local.values)} stimuli: "
            f"{local.median:.4g}.\nTo first order, a white pattern of RMS {local.visible_noise:.3g} has a d′ of 1."
        )

    def draw() -> Any:
        from neurospec.plots.transmission import plot_transmission

        curve = {len(channel): found} if exhaustive else bounds.by_count(channel, groups.labels, seed)
        return plot_transmission(curve | {len(channel): found}, local)

    resampled = "the responses" if exhaustive else str(groups)
    report(data, as_json, heading, table(["", "bits", "from"], rows), why, i.footer(resampled, seed, [], plot, draw))
