import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

import neurospec
from neurospec import experiments
from neurospec.analysis.noise_floor import noise_floors
from neurospec.analysis.windows import Window
from neurospec.cli.main import app
from neurospec.errors import InputError
from neurospec.experiments import Setting, layer_totals, layer_variants, reproduce, running, write_report
from neurospec.experiments.claims import FAILS, HOLDS, UNTESTED
from neurospec.experiments.colour import STABILISES
from neurospec.experiments.experiment import Drawing, Outcome
from neurospec.stimuli import ReadOptions, scenes_from_array
from neurospec.uncertainty import Bound, Measured


def findings(replication):
    return {finding.claim.name: finding for _, finding in replication.findings}


def only(replication):
    (outcome,) = replication.outcomes.values()
    return outcome


@pytest.mark.parametrize("name", ["fig8", "full_scale"])
def test_an_experiment_judges_all_its_claims(name, setting, shrunk, undrawn):
    sizes = replace(setting.sizes, patches=600, coupled=60, triples=5000)
    found = reproduce(name, replace(shrunk(setting, 8), sizes=sizes, node="dn"))
    assert not only(found).failure
    assert set(only(found).findings) == set(findings(found))
    assert all(finding.values for finding in findings(found).values())


def test_table_1_takes_one_floor_off_every_wavelet_layer(setting):
    (found,) = layer_totals.measure(setting, [Window("sparse", 12)], Outcome()).values()
    taken = {name: found.total(name).bits - found.total(name, corrected=True).bits for name in found.rows}
    assert taken == pytest.approx(
        dict.fromkeys(layer_totals.IN_SPACE, 0) | dict.fromkeys(("v1", "dn", "wc"), found.floor.bits)
    )
    assert found.floor.bits > 0.5


def test_a_nonlinear_v1_loses_only_the_correction(setting, shrunk):
    model = shrunk(setting, 24, 2).model.with_parameters({"v1.equations": "out = tanh(pyramid @ masked)"})
    (found,) = layer_totals.measure(replace(setting, model=model), [Window("sparse", 12)], out := Outcome()).values()
    assert found.total("dn") and not found.total("dn", corrected=True) and "not linear" in out.notes[0]


@pytest.mark.parametrize(
    ("name", "equations", "why"),
    [
        ("fig4", "dx/dt = drive - x\ndy/dt = (x - y) / 3000\nout = x + y", "too stiff"),
        ("time", "dx/dt = drive - x - y\ndy/dt = drive - x - y\nout = x", "does not decay"),
        ("time", "dx/dt = drive - x\nout = x", "initial"),
    ],
)
def test_a_network_that_cannot_be_followed_is_not_judged(name, equations, why, setting, shrunk, undrawn, monkeypatch):
    monkeypatch.setattr(Outcome, "attempt", lambda self, variants: {})
    monkeypatch.setattr("neurospec.experiments.convergence._mismatches", lambda *_: [Measured(1, 0, 2)] * 3)
    monkeypatch.setattr("neurospec.experiments.convergence.STEP_COUNTS", (100, 200))
    model = neurospec.load("none", {"interaction.equations": equations})
    own = replace(setting, model=model, node="interaction")
    found = reproduce(name, shrunk(own, 8) if name == "fig4" else own)
    (_, finding), *_ = found.findings
    assert not only(found).failure and finding.verdict == UNTESTED and why in finding.reason


def test_the_authors_method_measures_its_own_floor(setting, monkeypatch):
    monkeypatch.setattr(layer_variants, "LARGEST", (Window("dense", 4), Window("sparse", 28)))
    monkeypatch.setattr(layer_variants, "conclude", lambda found, node, out: out.notes.append(found))
    (found,) = only(reproduce("table1_plain", replace(setting, sizes=replace(setting.sizes, patches=500)))).notes
    (exact,) = noise_floors(setting.model, "v1", [window := Window("sparse", 28)]).values()
    assert (found[window].floor.method, found[window].floor.bits) == ("published", pytest.approx(exact.bits, rel=0.2))


def test_von_kries_is_not_judged_on_scenes_of_one_white(setting, undrawn, monkeypatch):
    monkeypatch.setattr("neurospec.experiments.neighbours.RADIUS", 2)
    finding = findings(reproduce("fig12", setting))["adaptation_half_a_bit"]
    assert finding.verdict == UNTESTED and "one white" in finding.reason


def test_a_static_interaction_has_nothing_to_draw_or_follow(tiny, undrawn):
    static = reproduce(["fig2", "fig3", "time"], Setting.open(spec="none", sizes=tiny))
    assert all("'interaction' has no" in outcome.missing for outcome in static.outcomes.values())
    assert findings(static)["falls_in_time"].verdict == UNTESTED


def test_each_variant_of_table_1_changes_its_numbers(setting, monkeypatch):
    monkeypatch.setattr(layer_variants, "RESOLVED", {Window("dense", 4): "v1", Window("sparse", 28): "dn"})
    roomy = replace(setting, sizes=replace(setting.sizes, patches=140, windows=1000))
    outcome = only(reproduce("table1_variants", roomy))
    rows = outcome.tables["table1_variants"].rows
    assert not outcome.failure and not outcome.notes
    # The photographs' white is 1, so Von Kries changes nothing there.
    assert rows[0][1:] == rows[1][1:] and len({row[-1].value for row in rows}) == len(rows) - 1


@pytest.mark.parametrize(
    ("white", "verdict"), [("own", HOLDS), ("wrong", FAILS), ("shared", UNTESTED), (None, UNTESTED)]
)
def test_adaptation_needs_spectra_and_the_right_white(white, verdict, setting, undrawn):
    rng, scenes = np.random.default_rng(0), []
    for tilt in np.linspace(-0.8, 0.8, 12):
        light = 1 + tilt * np.linspace(-1, 1, 33)
        cube = rng.uniform(0.2, 0.6, (8, 8, 33)) * light
        cube[0, 0] = {"own": light, "wrong": light[::-1]}.get(white, 1)
        scenes += scenes_from_array(cube, wavelengths="400:10:720", white=white and "0:1,0:1")
    assert findings(reproduce("fig6", replace(setting, scenes=scenes)))[STABILISES.name].verdict == verdict


def test_missing_data_are_named(setting, undrawn):
    grey = replace(setting, scenes=setting.scenes[1:3])
    found = findings(reproduce(["fig5", "fig6", "opponent"], grey))
    assert {one.verdict for one in found.values()} == {UNTESTED}
    assert "--scores" in found["improves_quality"].reason and "Foster" in found[STABILISES.name].reason


def test_opinion_scores(tmp_path, tiny, undrawn):
    rng, lines = np.random.default_rng(0), ["reference,distorted,dmos"]
    for name in ("camera", "coins", "moon"):
        Image.fromarray(picture := getattr(data, name)()[100:140, 100:140]).save(tmp_path / f"{name}.png")
        for noise in (2, 6, 18):
            noisy = (picture + rng.normal(0, noise, picture.shape)).clip(0, 255)
            Image.fromarray(noisy.astype(np.uint8)).save(tmp_path / f"{name}{noise}.png")
            lines.append(f"{name}.png,{name}{noise}.png,{noise}")
    (tmp_path / "scores.csv").write_text("\n".join(lines))
    outcome = only(reproduce("fig5", Setting.open(scores=tmp_path / "scores.csv", sizes=tiny)))
    pearson = {row[0]: row[1].value for row in outcome.tables["fig5_correlations"].rows}
    assert outcome.findings["improves_quality"].values[""].value == pytest.approx(pearson["wc"] - pearson["v1"])


def test_work_is_kept_only_while_nothing_changes(tmp_path, tiny, undrawn):
    spec, scene = tmp_path / "mine.toml", tmp_path / "scene.png"
    spec.write_text('extends = "retina_v1_wc"')
    Image.fromarray(data.camera()).save(scene)

    def run(**options):
        given = Setting.open(**{"images": scene, "spec": spec, "sizes": tiny} | options)
        return reproduce("sparseness", given, checkpoints=tmp_path / "kept")

    first, again = run(), run()
    assert (first.reused, again.reused) == (0, 1) and findings(first) == findings(again)
    assert findings(reproduce("sparseness", first.setting)) == findings(first) != findings(run(seed=1))
    assert not run(sizes=replace(tiny, patches=71)).reused and not run(options=ReadOptions(transfer="linear")).reused
    spec.write_text('extends = "retina_v1_wc"\nnodes.masked.parameters.b = 0.5')
    assert findings(changed := run()) != findings(first)
    Image.fromarray(data.grass()).save(scene)
    assert findings(run()) != findings(changed)


def test_an_error_stops_one_experiment_and_is_not_kept(tmp_path, setting, undrawn):
    broken = replace(setting, model=setting.model.with_parameters({"masked.equations": "out = log(-abs(y))"}))
    for reused in (0, 1):
        found = reproduce(["fig15", "fig11"], broken, checkpoints=tmp_path)
        assert found.reused == reused and [bool(one.failure) for one in found.outcomes.values()] == [True, False]
    assert "masked" in findings(found)["heavy_tails"].reason


@pytest.mark.parametrize("spec", ["three_pixel", "retina_v1_dn", "retina_v1_colour", "retina_v1_wc:contrast"])
def test_a_spec_without_an_interaction_is_refused(spec):
    with pytest.raises(InputError, match="extends"):
        Setting.open(spec=spec)


def test_the_report_keeps_text_as_text_and_shows_caveats(tmp_path, setting):
    (experiment,), outcome = experiments.select("fig7"), Outcome(notes=["<script>1</script>"])
    wrong = Measured(-0.5, -0.6, -0.4, "<too low>", Bound.LOWER)
    outcome.judge(experiment.claims[0], {"<i>": wrong})
    outcome.tabulate("some", "$caption", ["=name", "value"], [["=1+1", wrong], ["@x", Measured(np.nan, np.nan, 0)]])
    page = write_report(running.Replication(setting, {experiment: outcome}, 0), tmp_path).read_text("utf-8")
    assert "<script>" not in page and "<i>" not in page and "follows: &lt;too low&gt;" in page
    assert page.count("at least −0.50") == 2
    with (tmp_path / "tables/some.csv").open(encoding="utf-8-sig") as file:
        header, first, second = csv.reader(file)
    assert header == ["'=name", "value", "value low", "value high", "value caveat", "value bound"]
    assert first == ["'=1+1", "-0.5", "-0.6", "-0.4", "<too low>", "lower"] and second[:2] == ["'@x", ""]
    (claim,) = json.loads((tmp_path / "results.json").read_text())["claims"]
    assert (claim["verdict"], claim["values"]["<i>"]["bound"]) == (UNTESTED, "lower")
    (tmp_path / "tables/mine.csv").touch()
    write_report(running.Replication(setting, {experiment: Outcome()}, 0), tmp_path)
    assert [path.name for path in (tmp_path / "tables").iterdir()] == ["mine.csv"]


@pytest.mark.parametrize("name", ["report.html", "results.json", "claims.csv", "figures/fig3.pdf", "tables/some.csv"])
def test_a_report_replaces_no_file_of_the_users(name, tmp_path, setting):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text('{"mine": 1}')
    (experiment,), outcome = experiments.select("fig3"), Outcome(figures={"fig3": Drawing("", b"", b"")})
    outcome.tabulate("some", "", ["value"], [[1]])
    with pytest.raises(InputError, match="no earlier report wrote"):
        write_report(running.Replication(setting, {experiment: outcome}, 0), tmp_path)
    if "some" not in name:  # the command knows these names before it starts
        assert CliRunner().invoke(app, ["reproduce", "fig3", "--out", str(tmp_path)]).exit_code == 1
    assert [(one, one.read_text()) for one in tmp_path.rglob("*.*")] == [(path, '{"mine": 1}')]


def test_an_edit_that_a_variant_has_no_names_for_costs_only_that_variant(setting, undrawn):
    spec = setting.model.to_toml().replace("y   = csf", "z = csf").replace("(y)", "(z)")
    outcome = only(reproduce("fig10", replace(setting, model=neurospec.loads(spec))))
    assert not outcome.failure and any("“masked.y”" in note for note in outcome.notes)
    assert "masked, with an exponent of 1" in [row[0] for row in outcome.tables["fig10_shapes"].rows]


def test_the_command_in_two_processes(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(experiments, "REDUCED", tiny)
    result = CliRunner().invoke(app, ["reproduce", "fig3,fig7", "--out", str(tmp_path), "--json"])
    (claim,) = json.loads(result.output)["claims"]
    alone = findings(reproduce("fig7", Setting.open(sizes=tiny)))["four_blobs"]
    assert [one["value"] for one in claim["values"].values()] == [one.value for one in alone.values.values()]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert len(sources := re.findall(r'src="(.{22})', page)) == 2 and set(sources) == {"data:image/png;base64,"}
    assert all((tmp_path / link).is_file() for link in re.findall(r'href="([^#].*?)"', page))
    assert (tmp_path / "figures/fig7.pdf").read_bytes().startswith(b"%PDF")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'ranking'"):
        reproduce("rankings")
