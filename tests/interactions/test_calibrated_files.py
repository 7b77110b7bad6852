import re
from pathlib import Path

import numpy as np
import pytest

import neurospec
from neurospec.analysis.calibration import calibrate
from neurospec.errors import InputError
from neurospec.spec.library import shipped_specs

BASE = """\
inputs.u.shape = [3]
[nodes.n]
equations = "out = gain * (M @ u) / m"  # the equation
operators.M = { type = "matrix", file = "m.csv" }
[nodes.n.parameters]
gain = 1
m = { unit = [1, 1, 1], measure = "gain * u" }  # the mean
"""
VARIANTS = {
    "own.toml": BASE,
    "bare.toml": '# top\nextends = "base.toml"',
    "crlf.toml": '\ufeff# top\r\nextends = "base.toml"\r\n',
    "header.toml": 'extends = "base"\n[nodes.n]  # a\ndescription = "x"\n\n# next\n[nodes.o]\nequations = "out = n"\n',
    "dotted.toml": 'extends = "base"\nnodes.n.parameters.gain = 1  # one\nnodes.n.description = "x"\n',
    "dotted_node.toml": 'extends = "base"\nnodes.o.equations = "out = n"  # other\n',
    "dotted_inside.toml": 'extends = "base"\n[nodes.n]\nparameters.gain = 1  # one\ndescription = "x"\n',
    "inline.toml": 'extends = "base"\n[nodes.n]\nparameters = { gain = 1 }  # one\n',
    "all_inline.toml": 'extends = "base"\nnodes = { n = { description = "x" } }  # one\n',
    "pieces.toml": 'extends = "base"\n[nodes.n]\ndescription = "x"\n[nodes.o]\nequations = "out = n"\n'
    "[nodes.n.parameters]  # late\ngain = 1\n",
    "table.toml": 'extends = "base"\n[nodes.n.parameters.m]\nunit = [1]  # values\n# how\nmeasure = "gain * u"\n',
    "lines.toml": 'extends = "base"\n[nodes.n.parameters.m]\nmeasure = "gain * u"\n'
    "unit = [\n  1,  # left\n  1,  # middle\n  1,  # right\n]\n",
    "longer.toml": 'extends = "base"\nnodes.n.parameters.m = { unit = [1, 1, 1, 1], measure = "gain * u" }  # four\n',
    "bare.yaml": "# top\nextends: base  # why\n",
    "block.yml": "extends: base\nnodes:\n  n:\n    parameters:\n      m:  # mean\n        unit: [1]  # values\n"
    "        measure: gain * u  # how\n",
    "list.yaml": "extends: base\nnodes:\n  n:\n    parameters:\n      m:\n        unit:\n          - 1\n"
    "        # how\n        measure: gain * u\n",
    "flow.yaml": "extends: base\nnodes: {n: {parameters: {gain: 1e0}}}  # flow\n",
    "empty.yaml": "extends: base\nnodes:\n  n:\n    parameters:  # none yet\n",
}


@pytest.fixture(autouse=True)
def folder(run):
    Path("base.toml").write_text(BASE)
    np.savetxt("m.csv", np.eye(3), delimiter=",")
    np.savetxt("u.csv", [[1, 2, 3], [3, 4, 5]], delimiter=",")
    Path("elsewhere").mkdir()


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("place", ["", "elsewhere"])
def test_values_and_overrides_are_written_and_comments_stay(run, name, place):
    Path(name).write_bytes(VARIANTS[name].encode())
    target = Path(place, name)
    run("calibrate", name, "u.csv", "--set", "n.gain=2", *(["--out", target] if place else []))
    parameters, text = neurospec.load(target).parameters, target.read_text()
    assert (parameters["n.m"].tolist(), parameters["n.gain"]) == ([4, 6, 8], 2)
    assert all(comment in text for comment in re.findall(r"# [\w ]+", VARIANTS[name]))
    assert Path("base.toml").read_text() == BASE
    assert not place or Path(name).read_bytes() == VARIANTS[name].encode()
    run("calibrate", target, "u.csv")
    assert target.read_text() == text


def test_an_edited_equation_is_written_too(run):
    run("calibrate", "base.toml", "u.csv", "--set", "n.equations=out = 3 * gain * (M @ u) / m")
    assert neurospec.load("base.toml").simulate([[2, 3, 4]]).arrays["n"].tolist() == [[3, 3, 3]]


def test_a_shipped_spec_is_never_overwritten(run):
    shipped = shipped_specs()["retina_v1_dn"]
    before = shipped.read_text()
    assert "--out" in run("calibrate", shipped, "--patches", 7)
    assert "never overwritten" in run("calibrate", "base.toml", "u.csv", "--out", shipped, "--overwrite", fails=True)
    report = run("calibrate", "retina_v1_dn", "--patches", 7, "--only", "dn.ebar", "--out", "mine.toml", "--json")
    assert neurospec.load("mine.toml").parameters["dn.ebar"].tolist() == report["parameters"]["dn.ebar"]["after"]
    assert len(set(before.splitlines()) - set(Path("mine.toml").read_text().splitlines())) == 1
    assert shipped.read_text() == before


def test_no_other_file_is_lost(run):
    Path("mine.toml").write_text('extends = "base"')
    assert "exists already" in run("calibrate", "base.toml", "u.csv", "--out", "mine.toml", fails=True)
    assert "this run reads it" in run(
        "calibrate", "mine.toml", "u.csv", "--out", "base.toml", "--overwrite", fails=True
    )
    assert "ends in .toml" in run("calibrate", "mine.toml", "u.csv", "--out", "mine.yaml", fails=True)
    assert "Did you mean 'n.m'" in run("calibrate", "mine.toml", "u.csv", "--only", "n.mm", fails=True)
    run("calibrate", "mine.toml", "u.csv", "--dry-run")
    assert (Path("mine.toml").read_text(), Path("base.toml").read_text()) == ('extends = "base"', BASE)


def test_an_edit_made_meanwhile_is_not_overwritten():
    found = calibrate(neurospec.load("base.toml"), [[1, 2, 3]])
    Path("base.toml").write_text(BASE + "# new\n")
    with pytest.raises(InputError, match="has changed"):
        found.write()


def test_a_table_shared_through_an_alias_gets_its_own_values_in_each_node(run):
    Path("alias.yaml").write_text(
        "inputs: {u: {shape: [3]}}\nnodes:\n"
        "  a: {inputs: {r: u}, equations: out = r/m, parameters: {m: &mean {value: 1, measure: r}}}\n"
        "  b: {inputs: {r: a}, equations: out = r/m, parameters: {m: *mean}}\n"
    )
    run("calibrate", "alias.yaml", "u.csv")
    assert neurospec.load("alias.yaml").parameters == {"a.m": 3, "b.m": 1}


def test_a_whole_spec_is_calibrated_as_its_variant_is():
    variant = neurospec.load("retina_v1_wc", set={"dn.k": 1.0})  # which leaves rbar behind
    models = variant, neurospec.loads(variant.to_toml())
    first, second = (calibrate(model, model.stimuli("pink_noise", count=2)).model for model in models)
    np.testing.assert_array_equal(first.parameters["dn.ebar"], second.parameters["dn.ebar"])
