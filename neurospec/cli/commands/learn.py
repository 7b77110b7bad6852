"""`neurospec learn` and `neurospec dictionary`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurospec.cli import options as o
from neurospec.cli.app import command
from neurospec.cli.output import progress, report, table
from neurospec.files import check_output, make_folder, replacing

if TYPE_CHECKING:
    from neurospec.learning import Coder, Gabors

MEASURED_FILES = ("bases.png", "coefficients.png", "gabors.png", "receptive_fields.png", "gabors.csv")
Node = Annotated[str | None, typer.Option(help="The node with the dictionary, if there are several.")]


@command("learn")
def learn(
    spec: o.Spec,
    inputs: o.Inputs = None,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE.nc", help="The dictionary file to write. A spec that uses it is written beside it."),
    ] = Path("dictionary.nc"),
    bases: Annotated[
        int | None,
        typer.Option(min=1, help="How many basis functions to learn. By default, as many as a patch has pixels."),
    ] = None,
    patch_size: Annotated[
        int | None, typer.Option(min=1, help="The width of a patch in pixels. By default, that of the spec's input.")
    ] = None,
    patches: Annotated[
        int, typer.Option(min=1, help="How many patches to sample from the images. The batches are drawn from these.")
    ] = 200_000,
    updates: Annotated[int, typer.Option(min=1, help="How many batches to learn from.")] = 1500,
    batch: Annotated[
        int | None,
        typer.Option(
            min=1, help="The number of patches in a batch. By default, 256 for each 128 bases or part of 128."
        ),
    ] = None,
    rate: Annotated[
        float,
        typer.Option(help="The learning rate. The Hebbian step is this divided by the coefficients' mean variance."),
    ] = 1.0,
    gain: Annotated[
        str | None,
        typer.Option(
            help="How the lengths of the bases are set: variance (the default) equalises the coefficients' "
            "variances, unit keeps each length at 1, and paper adapts them at each update."
        ),
    ] = None,
    seed: o.Seed = 0,
    node: Node = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    threads: o.Threads = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier dictionary.")] = False,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Learn a sparse code's dictionary from images.

    If it is interrupted, run the same command again to resume.
    """
    import numpy as np

    from neurospec import learning
    from neurospec.errors import InputError
    from neurospec.jobs.checkpoints import Checkpoints
    from neurospec.learning.storage import checked_paths

    model = o.load_model(spec, assignments)
    out = checked_paths(out)[0]
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists already. Name another with --out, or replace it with --overwrite.")
    if plot:
        from neurospec.plots import dictionary, style

    is_table = bool(inputs) and all(len(given.shape) < 2 for given in model.spec.document.inputs.values())
    images = o.open_inputs(model, inputs, None, seed, assume) if is_table else None
    folder = out.with_suffix(".checkpoints")
    with progress("Learning", updates) as advance:
        learned = learning.learn(
            model, images if isinstance(images, np.ndarray) else inputs or (), bases=bases, patch_size=patch_size,
            patches=patches, updates=updates, batch=batch, rate=rate, gain=gain and gain.lower(), seed=seed,
            node=node, options=o.read_options(assume), threads=threads, checkpoints=folder, on_step=advance,
        )  # fmt: skip
    written = learned.save(out)
    Checkpoints(folder).clear()
    images = learned.coder.bases
    if plot:
        style.save(dictionary.plot_bases(images), plot)

    tenth, (tuning, tuning_line) = max(1, updates // 10), _tuning(_gabors(learned.coder))
    first, last = float(learned.costs[:tenth].mean()), float(learned.costs[-tenth:].mean())
    least, most = (float(f(learned.variance)) for f in (np.min, np.max))
    data = {"bases": len(images), "shape": images.shape[1:], "cost": {"first": first, "last": last}, "gabors": tuning}
    data |= {"variance": {"min": least, "max": most}, "resumed_at": learned.resumed_at, "out": out, "spec": written}
    report(
        learned.origin | data,
        as_json,
        f"{model.name}: {len(images)} bases of {'×'.join(map(str, images.shape[1:]))}, from {updates} batches of "
        f"{learned.origin['batch']}" + f", resumed at batch {learned.resumed_at}" * bool(learned.resumed_at),
        f"Cost a patch: {first:.4g} over the first tenth, and {last:.4g} over the last\n"
        f"Coefficients' variances: {least:.2g} to {most:.2g}, with the gain '{learned.origin['gain']}'\n"
        f"{tuning_line}".strip(),
        "\n".join([*(f"Wrote {path}" for path in (plot, out) if path), f"Wrote {written}, the spec that uses it"]),
    )


@command("dictionary", checks_out=True)
def examine(
    spec: o.Spec,
    inputs: o.Inputs = None,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write the figures and the Gabor fits.")] = None,
    patches: Annotated[int, typer.Option(min=2, help="How many patches to sample from the images.")] = 2000,
    contrast: Annotated[
        float, typer.Option(help="The amplitude of the spots that map the receptive fields, in standard deviations.")
    ] = 20.0,
    weight: Annotated[
        str, typer.Option(help="The name of the parameter that sets the strength of the sparseness penalty.")
    ] = "beta",
    seed: o.Seed = 0,
    node: Node = None,
    assignments: o.Set = None,
    assume: o.Assume = None,
    as_json: o.Json = False,
) -> None:
    """Measure the bases and the coefficients of a learned sparse code.

    This gives Gabor fits, receptive fields, entropy, and the reconstruction error against sparseness.
    """
    import numpy as np

    from neurospec import learning

    coder = learning.find_coder(o.load_model(spec, assignments), node)
    stimuli = o.open_inputs(coder.model, inputs, patches, seed, assume)
    if out:
        for name in MEASURED_FILES:
            check_output(make_folder(out) / name)
    bases, samples = coder.bases, coder.patches(stimuli)
    with progress("Measuring", 4) as advance:
        curve = learning.trade_off(coder, samples, weight)
        advance(1)
        histograms = learning.coefficient_histograms(coder, samples)
        advance(1)
        fields = learning.receptive_fields(coder, contrast)
        advance(1)
        gabors = _gabors(coder)
    (tuning, tuning_line), spreads, mapped = _tuning(gabors), None, fields.reshape(len(fields), -1).any(axis=1)
    if gabors and mapped.any():
        spreads = {k: np.median(learning.spread(v[mapped])) for k, v in (("bases", bases), ("fields", fields))}
    if out:
        import pandas

        from neurospec.plots import dictionary, style

        style.save(dictionary.plot_bases(bases), out / "bases.png")
        style.save(dictionary.plot_coefficients(histograms, curve), out / "coefficients.png")
        if gabors:
            style.save(dictionary.plot_gabors(gabors), out / "gabors.png")
            style.save(dictionary.plot_receptive_fields(bases, fields), out / "receptive_fields.png")
            with replacing(out / "gabors.csv") as scratch:
                pandas.DataFrame(gabors.table()).to_csv(scratch, index_label="basis")
    entropies = {name: {"bits": found.bits, "kurtosis": found.kurtosis} for name, found in histograms.items()}
    data = {"model": coder.model.name, "bases": len(bases), "samples": len(samples), "seed": seed, "gabors": tuning}
    report(
        data | {"spread": spreads, "coefficients": entropies, "trade_off": vars(curve), "out": out},
        as_json,
        f"{coder.model.name}: {len(bases)} bases, on {len(samples)} patches\n{tuning_line}".strip(),
        "Median spread: bases {bases:.2f}, receptive fields {fields:.2f}".format(**spreads) if spreads else "",
        table(["at unit variance", "bits", "kurtosis"], ([name, *row.values()] for name, row in entropies.items())),
        table(
            [curve.parameter, "active", "error", "refitted", "PCA"], zip(*list(vars(curve).values())[1:], strict=True)
        ),
        f"Wrote the figures to {out}" if out else "",
    )


def _gabors(coder: "Coder") -> "Gabors | None":
    from neurospec.learning.gabor import SMALLEST, fit_gabors

    return fit_gabors(bases) if (bases := coder.bases).ndim == 3 and min(bases.shape[1:]) >= SMALLEST else None


def _tuning(gabors: "Gabors | None") -> tuple[dict[str, Any] | None, str]:
    import numpy as np

    if gabors is None:
        return None, ""
    found = {name: np.median(getattr(gabors, name)) for name in ("r_squared", "frequency", "octaves", "degrees")}
    return {"passing": gabors.passes.mean(), "median": found}, (
        f"Localised, oriented and band-pass: {gabors.passes.mean():.0%}. Medians: R² {found['r_squared']:.2f}, "
        f"{found['frequency']:.2f} cycles a pixel, {found['octaves']:.1f} octaves, {found['degrees']:.0f}°"
    )
