import json

import numpy as np
import pytest
from typer.testing import CliRunner

from neurospec.analysis.sweep import open_sweep, sweep
from neurospec.cli.main import app
from neurospec.plots import style
from neurospec.plots.sweep import plot_sweep


@pytest.fixture
def run(leaky_file, monkeypatch):
    monkeypatch.chdir(leaky_file.parent)
    leaky_file.with_name("r.csv").write_text("1,2\n3,6\n")
    return lambda line: CliRunner().invoke(app, ["sweep", *line.split()], catch_exceptions=False)


def test_the_command_writes_a_table_a_file_and_a_figure(run, tmp_path):
    done = run("leaky.toml r.csv --vary loop.w=0..1.5:2 --set drive.gain=2 --out s.nc --plot s.png")
    assert done.exit_code == 0
    assert "2 points: 1 done, 1 diverged\nMeasured mean:loop, sd:loop" in done.output
    np.testing.assert_allclose(open_sweep("s.nc")["mean"], [6, np.nan], rtol=1e-4)
    assert (tmp_path / "s.png").stat().st_size


def test_json_and_resuming(run):
    line = "leaky.toml:drive leaky.toml r.csv --vary loop.w=0.5,2 --measure max --checkpoints kept --json"
    first, second = (json.loads(run(line).output) for _ in range(2))
    assert [point["max"] for point in first["points"]] == [6, 6, pytest.approx(12, rel=1e-4), None]
    assert first["axes"] == {"spec": ["leaky:drive", "leaky"], "loop.w": [0.5, 2]}
    assert (first["resumed"], second["resumed"], second["points"]) == (0, 4, first["points"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "nothing to sweep"),
        ("--vary loop.w=0 --vary loop.w=1", "varied twice"),
        ("--vary loop.w=0 --plot s.txt", "figure's name"),
        ("--vary loop.w=0 --scheduler 4", "local:N"),
        ("--vary loop.w=0 --scheduler local:0", "local:N"),
    ],
)
def test_a_mistake_gets_one_message(run, line, message):
    if "--scheduler" in line:
        pytest.importorskip("distributed", reason="needs the dask extra")
    done = run(f"leaky.toml r.csv {line}")
    assert done.exit_code == 1
    assert message in done.output


def test_curves_show_the_values_in_order_and_cross_out_failures(leaky, tmp_path):
    found = sweep(leaky, {"drive.gain": [1, 2], "loop.w": [2, 0.5, 0]}, {"a $b^$": "mean"}, [1, 1])
    figure = plot_sweep(found)
    style.save(figure, tmp_path / "s.svg")
    curves = [line for line in figure.axes[0].lines if line.get_marker() == "o"]
    np.testing.assert_allclose([line.get_ydata() for line in curves], [[1, 2, np.nan], [2, 4, np.nan]], rtol=1e-4)
    assert [line.get_xdata().tolist() for line in figure.axes[0].lines if line.get_marker() == "x"] == [[2], [2]]


def test_many_curves_become_a_map(leaky, tmp_path):
    def product(model, _):
        return model.parameters["loop.w"] * model.parameters["drive.gain"]

    figure = plot_sweep(sweep(leaky, {"loop.w": range(1, 9), "drive.gain": np.geomspace(1, 1e3, 7)}, product, [1, 1]))
    style.save(figure, tmp_path / "s.png")
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), np.outer(np.geomspace(1, 1e3, 7), range(1, 9)))


@pytest.mark.parametrize("grid", [{}, {"loop.w": [2]}, {"loop.w": ["1/2", "1/4"]}])
def test_small_sweeps_save_and_draw(leaky, grid, tmp_path):
    sweep(leaky, grid, "mean", [1, 1], out=tmp_path / "s.nc")
    style.save(figure := plot_sweep(open_sweep(tmp_path / "s.nc")), tmp_path / "s.png")
    assert figure.axes[0].get_title() == "mean:loop"
