import numpy as np
import pytest

import neurospec
from neurospec import SpecError
from neurospec.spec.library import shipped_specs

PIXELS = np.array([[0.2, 0.5, 0.3]])


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, name="mine.toml", **overrides):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return neurospec.load(tmp_path / name, set=overrides)

    return write_and_load


def out(model, name):
    return model.simulate(PIXELS, name, precision="double").arrays[name]


@pytest.mark.parametrize("name", shipped_specs())
def test_every_shipped_spec_is_valid_and_survives_resolving(name):
    model = neurospec.load(name)
    assert neurospec.loads(model.spec.to_toml()).spaces() == model.spaces()


def test_yaml_is_another_spelling(load):
    text = "inputs: {u: {shape: [3]}}\nnodes:\n  n:\n    equations: |\n      a = on*u\n      out = a + no\n"
    model = load(text + "    parameters: {on: 1e-5, no: 2}\n", "mine.yaml")
    np.testing.assert_allclose(out(model, "n"), 1e-5 * PIXELS + 2, rtol=1e-15)


def test_a_file_saved_on_windows_reads_alike(load):
    text = shipped_specs()["three_pixel"].read_text(encoding="utf-8")
    model = load(
        b"\xef\xbb\xbf"
        + text.replace("\n", "\r\n").replace("k = ", "k\xa0= ").replace('"matrix"', '"Matrix"').encode(),
        "MINE.TOML",
    )
    np.testing.assert_array_equal(out(model, "wc"), out(neurospec.load("three_pixel"), "wc"))


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{k + 1}: &a{k + 1} [{', '.join([f'*a{k}'] * 9)}]\n" for k in range(9))


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.yaml", "nodes: {}\nnodes: {}", "a.yaml:2: .*duplicate key"),
        ("a.toml", "format = 1\nformat = 1", "a.toml:2: Duplicate key"),
        ("a.yaml", "nodes: !!python/object/apply:os.getcwd []", "tags are not allowed"),
        ("a.yaml", LAUGHS, "may hold"),
        ("a.yaml", "a: &a [*a]", "nest"),
        ("a.yaml", "a: " + "[" * 5000, "nest"),
        ("a.toml", "a = " + "[" * 5000, "nest"),
        ("a.yaml", "", "a table of keys"),
        ("a.toml", "", "at least one node"),
        ("a.toml", "format = 1".encode("utf-16"), "not UTF-8"),
        ("a.toml", "format = 2", "Upgrade"),
        ("a.json", "{}", "ends in .toml or .yaml"),
        ("a.toml", 'extends = "a.toml"', "cycle: a.toml → a.toml"),
        ("a.toml", 'extends = "retina_v1_cw"', "a.toml:1: .*Did you mean 'retina_v1_wc'"),
        ("a.toml", "nodes = 3", "must be a table"),
        ("a.toml", 'extends = "three_pixel"\n[nodes.dn]\nparamters.k = 1', "a.toml:3: .*Did you mean 'parameters'"),
        ("a.toml", 'extends = "three_pixel"\n[nodes.dn]\nparameters.gama = 1', "a.toml:3: .*Did you mean 'gamma'"),
        ("a.toml", 'extends = "three_pixel"\nparameters.gamma = 1', "Nothing uses the shared"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.equations = "ee = r**2"', "Nothing uses 'ee'.*Did you mean 'e'"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.parameters.k = true', "valid number"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.parameters.k = nan', "finite"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.parameters.k = "e"', "Only numbers and parameters"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.parameters.k = "k"', "cycle"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.operators.G.type = "gausian"', "Did you mean 'gaussian'"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.operators.G.values = [[1], [1, 2]]', "differ in length"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.operators.G.file = "none.npy"', "a.toml:2: .*none.npy"),
        ("a.toml", 'extends = "three_pixel"\nnodes.dn.inputs.r = "frequncy"', "Did you mean 'frequency'"),
        ("a.toml", 'extends = "three_pixel"\nnodes.wc.initial.y = 1', "not a state"),
        ("a.toml", 'extends = "retina_v1_wc"\nnodes.wc.equations = "dx/dt = e - alpha*x - W @ f(x) - kne"', "'knee'"),
        ("a.toml", 'extends = "retina_v1_wc"\nnodes.wc.parameters.beta = 1', "Nothing in 'wc' uses 'beta'"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_refused_with_its_cause(load, name, text, says):
    with pytest.raises(SpecError, match=says):
        load(text, name)


@pytest.mark.parametrize(
    ("key", "says"),
    [("dn.gama", "'gamma'"), ("gamma", "dn.gamma"), ("nd.gamma", "node.parameter"), ("dn.G.value", "'values'")],
)
def test_a_misspelt_override_is_refused(key, says):
    with pytest.raises(SpecError, match=says):
        neurospec.load("three_pixel", set={key: 1})


def test_a_variant_restates_one_equation_and_keeps_the_rest(load):
    model = load('extends = "three_pixel"\nnodes.wc.equations = "dx/dt = e - 2*x"')
    r = out(model, "frequency")
    np.testing.assert_allclose(out(model, "wc"), np.sign(r) * np.abs(r) ** 0.4 / 2)


def test_a_variant_drops_the_state_that_it_no_longer_needs(load):
    model = load('extends = "three_pixel"\nnodes.wc.equations = "out = e"')
    assert not model.graph.nodes["wc"].drifts
    np.testing.assert_allclose(out(model, "wc"), np.abs(out(model, "frequency")) ** 0.4)


def test_templates_and_matrices_are_found_beside_the_spec(load, tmp_path):
    (tmp_path / "parts").mkdir()
    np.save(tmp_path / "parts" / "weights.npy", weights := np.arange(6.0).reshape(2, 3))
    template = 'inputs = ["v"]\nequations = "out = M @ v"\noperators.M = {type = "matrix", file = "weights.npy"}'
    (tmp_path / "parts" / "mix.toml").write_text(template)
    result = load('inputs.u.shape = [3]\nnodes.n = {use = "parts/mix.toml", inputs.v = "u"}').simulate(PIXELS)
    (tmp_path / "parts" / "weights.npy").unlink()
    np.testing.assert_allclose(out(neurospec.loads(result.attrs["spec"]), "n"), PIXELS @ weights.T)
