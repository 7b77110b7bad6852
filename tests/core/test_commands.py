import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from typer.testing import CliRunner

import neurospec
from neurospec.cli.main import app
from neurospec.simulation import storage


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_help_loads_nothing_heavy():
    code = "import sys, neurospec.cli.main; print({'numpy', 'sympy', 'pydantic', 'rich.console'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_simulate_streams_what_python_computes(cascade, monkeypatch):
    monkeypatch.setattr("neurospec.simulation.run.BLOCK_BYTES", 1)
    printed = json.loads(
        run("simulate retina_v1_wc --patches 60 --seed 3 --keep masked,wc --keep wc.x --out r.nc --json")
    )
    expected = cascade.simulate(cascade.stimuli(count=60, seed=3), ["masked", "wc", "wc.x"])
    stored = neurospec.open_result("r.nc")
    for name in expected:
        xarray.testing.assert_allclose(stored[name], expected[name])
        assert printed["nodes"][name]["sd"] == pytest.approx(expected.arrays[name].std(dtype=float), rel=1e-5)
    xarray.testing.assert_allclose(stored.convergence["wc"][["steps"]], expected.convergence["wc"][["steps"]])
    assert stored.attrs["seed"] == 3
    assert neurospec.loads(stored.attrs["spec"]).spec.to_toml() == cascade.spec.to_toml()
    with xarray.open_dataset("r.nc", engine="h5netcdf") as plain:
        assert plain["wc"].scale.max() == 4


def test_fields_named_like_axes_are_stored_whole():
    text = """
    inputs.sample = { shape = [2, 3], channels = ["a", "b"] }
    nodes.time.equations = "dx/dt = sample - x"
    nodes.row.equations = "out = sum(time)"
    """
    result = neurospec.loads(text).simulate(np.ones((2, 2, 2, 3)), time=[0.5, 1])
    neurospec.save_result(result, "r.nc")
    for name, values in neurospec.open_result("r.nc").items():
        xarray.testing.assert_identical(values, result[name])


@pytest.mark.parametrize(("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left on device"), 1)])
def test_a_failed_write_leaves_the_earlier_file(monkeypatch, fault, status):
    Path("r.nc").write_text("earlier")
    write = storage._Writer.write

    def failing(self, block):
        write(self, block)
        raise fault

    monkeypatch.setattr(storage._Writer, "write", failing)
    run("simulate three_pixel --out r.nc", status)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("r.nc", "earlier")]


def test_a_table_of_samples_is_used_as_it_is():
    Path("pixels.csv").write_text("a;b;c\n0,2;0,5;0,3\n4;5;6\n")
    assert json.loads(run("simulate three_pixel pixels.csv --json"))["nodes"]["luminance"]["max"] == 6


@pytest.mark.parametrize("name", ["mine", "mine.yaml", "mine.toml --whole", "mine.yml --whole"])
def test_a_new_spec_starts_equal_to_its_base(name):
    path = json.loads(run(f"new {name} --json"))["path"]
    mine, base = (json.loads(run(f"simulate {spec} --patches 2 --json"))["nodes"] for spec in (path, "retina_v1_wc"))
    assert mine == base
    assert "exists already" in run(f"new {name}", 1)


@pytest.mark.parametrize(
    ("line", "shows"),
    [
        ("list", "retina_v1_wc"),
        ("check retina_v1_wc", "10025 coefficients"),
        ("graph three_pixel --dot --plot g.svg", '"frequency" -> "wc"'),
        ("schema", '"equivalent_to"'),
        ("simulate retina_v1_wc --patches 1 --plot layers.png", "by relaxation"),
        ("simulate three_pixel --patches 1 --time 3 --plot course.png", "integrated to t = 3"),
        ("jacobian --symbolic", "⁻¹"),
        ("jacobian three_pixel --latex --entries", r"\begin{bmatrix}"),
        ("jacobian --plot field.png", "matrix-free"),
        ("jacobian three_pixel --node dn --out j.npy --json", '"method": "exact"'),
        ("derive retina_v1_wc", "W = diag(xhat/dn.k) · dn.H · diag(dn.b/(dn.k*f′(xhat)))"),
        ("derive retina_v1_wc --mapping operating_point", "diag(dn.ebar/f(xhat))"),
        ("derive three_pixel --from dn --latex", r"\alpha &= \frac"),
    ],
)
def test_commands_answer(line, shows):
    assert shows in run(line)
    assert all(Path(word).stat().st_size for word in line.split() if "." in word)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("simulate nothing", "no file or shipped spec"),
        ("simulate three_pixel missing.png", "missing.png"),
        ("simulate three_pixel --keep wcc", "Did you mean 'wc'"),
        ("simulate three_pixel --set dn.gamma", "key=value"),
        ("simulate three_pixel --backend numpi", "Did you mean 'numpy'"),
        ("simulate three_pixel --method euler", "go together"),
        ("simulate three_pixel --time -1", "positive duration"),
        ("simulate three_pixel --out r.csv", "NetCDF"),
        ("simulate three_pixel --out r.nc --plot p.txt", ".png"),
        ("check retina_v1_wc --set luminance.shape=[20,20]", "at most 2 scales"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_nothing(line, says):
    assert says in run(line, 1)
    assert not list(Path().iterdir())
