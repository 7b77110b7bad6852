"""`fit --data`: tables as users save them, against `curve_fit` and data with known parameters."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from scipy.special import ndtr
from typer.testing import CliRunner

import neurospec
from neurospec import InputError, lab
from neurospec.cli.main import app
from neurospec.plots.data_fits import plot_data_fits

QUICK = {"folds": 0, "intervals": "curvature"}
LINE = 'inputs.x.shape = []\nnodes.y = { equations = "out = a * x + b", parameters = { a = 1, b = 0.5 } }'
NAKA_RUSHTON = """
inputs.contrast.shape = []
nodes.cell.equations = "out = rest + top * contrast**n / (contrast**n + c50**n)"
nodes.cell.parameters = { top = 30, c50 = 0.3, n = 2, rest = 2 }
"""
SEEING = """
inputs.u.shape = [16, 16]
nodes.n = { equations = "out = gain * (2*u - 1)", parameters = { gain = 5 } }
nodes.observer = { equations = "out = sqrt(sum(change**2))", inputs = { change = "n" } }
"""


@pytest.fixture(scope="module")
def line():
    return neurospec.loads(LINE)


def values(fit):
    return [one.value for one in fit.estimates.parameters.values()]


def test_six_cells_equal_curve_fit(shared):
    def naka_rushton(c, top, c50, n, rest):
        return rest + top * c**n / (c**n + c50**n)

    path = shared / "data/physiology/peirce2007_contrast_response.csv"
    free = {"cell.top": None, "cell.c50": None, "cell.n": None, "cell.rest": (-np.inf, np.inf)}
    fits = lab.fit_each(neurospec.loads(NAKA_RUSHTON), free, path, "Cell", ignore=["SEM", "N"], **QUICK)
    assert list(fits) == list("abcdef")
    for name, cell in pd.read_csv(path).groupby("Cell"):
        limits = {"bounds": ([0, 0, 0, -np.inf], np.inf), "ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}
        best, covariance = curve_fit(naka_rushton, cell.Contrast, cell.Response, [30, 0.3, 2, 2], **limits)
        found = fits[name].estimates
        least = np.sum((naka_rushton(cell.Contrast, *best) - cell.Response) ** 2)
        assert found.fitted[str(path)].deviance == pytest.approx(least, rel=1e-8)
        if name == "f":  # its rate falls at high contrast. The best curve is a step, which no finite n gives
            assert found.parameters["cell.n"].high == np.inf
            continue
        np.testing.assert_allclose(values(fits[name]), best, rtol=1e-4, err_msg=name)
        np.testing.assert_allclose(list(found.standard_errors.values()), np.sqrt(np.diag(covariance)), rtol=5e-3)


@pytest.mark.parametrize(
    "text",
    [
        "x,response\n0.5,2\n1,3\n2,5\n",
        "\ufeffResponse, by level\r\n\r\nX (%);Firing rate (spikes/s);Notes\r\n50;2,0;\r\n100;3,0;\r\n200;5,0;\r\n",
        "# x response\n0.5 2\n1 3\n2 5\n",
        '"x"\t"rate"\n"1"\t0.5\t2\n"2"\t1\t3\n"3"\t2\t5\n',
        ",x,rate\n0,0.5,2\n1,1,3\n,x,rate\n0,2,5\n",
    ],
    ids=["plain", "spreadsheet", "numpy", "R", "pandas, joined"],
)
def test_tables_as_users_save_them(line, tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = lab.fit_data(line, ["y.a", "y.b"], tmp_path / "t.csv", **QUICK)
    assert values(found) == pytest.approx([2, 1])
    assert len(found.data[0].measurements) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,rate\n1,NA\n2,3\n3,4\n", "line 2, column 'rate': 'NA' is not a finite number"),
        ("x,rate\n1,2\n2,\n3,4\n", "line 3, column 'rate': the value is missing"),
        ("x,rate\n1,2\n2,3\nMean,2.5\n", "line 4: 'Mean' is a summary"),
        ("x,rate,cell\n1,2,a\n2,3,a\n3,4,b\n", "'cell' varies"),
        ("x,rate,count\n1,2,2\n2,3,3\n", "which column is the measurement"),
        ("level,rate\n1,2\n2,3\n", "no column for the input x"),
        ("x,count\n1,2\n2,3.5\n", "line 3: a count is a whole number"),
        ("x,rate,sem\n1,2,0\n2,3,1\n", "line 2: the standard error is not positive"),
        ("x,p_correct\n0.1,0.5\n0.2,0.75\n", "needs a column headed trials"),
        ("x,rate\n1,2,7\n2,3\n", "line 2: more cells"),
        ("x,threshold\n1,2\n2,3\n", "does not say what was seen"),
    ],
)
def test_no_row_or_column_is_dropped_in_silence(line, tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        lab.fit_data(line, "y.a", tmp_path / "t.csv", **QUICK)


def test_what_is_left_out_is_reported(line, tmp_path):
    (tmp_path / "t.csv").write_text("My cells\nlevel,out,cell\n1,2.5,a\n# 9,9,a\n2,4.5,a\n3,4,b\n")
    options = {"where": {"Cell": "a"}, "rename": {"level": "x"}, "column": "out"}
    found = lab.fit_data(line, "y.a", tmp_path / "t.csv", **options, **QUICK)
    assert values(found) == pytest.approx([2])
    assert found.data[0].notes == [
        "Above the header, and not read: line 1.",
        "Comments, and not read: line 4.",
        "These are the 2 of 3 rows where Cell is a.",
    ]


def test_counts_have_exposures_and_spreads_give_weights(line):
    proportional, x = line.with_parameters({"y.b": 0}), np.array([1, 2, 4])
    table = {"x": x, "spikes": [3, 9, 30], "trials": [2, 1, 3], "duration": [0.5, 2, 1]}
    assert values(lab.fit_data(proportional, "y.a", table, **QUICK)) == pytest.approx([42 / 17], rel=1e-5)
    table = pd.DataFrame({"x": x, "rate": [3, 4, 9], "sd": [1, 2, 2], "n": [4, 1, 9]})
    weights = table.n / table.sd**2
    expected = (weights * x) @ table.rate / (weights @ x**2)
    assert values(lab.fit_data(proportional, "y.a", table, **QUICK)) == pytest.approx([expected])


def test_a_time_course_to_a_moving_pattern(one_node):
    model = one_node("tau * dx/dt = mean(u) - x", (2, 2), tau=0.1).with_parameters({"time_unit": "s"})
    time, contrast = np.tile([0.05, 0.1, 0.2], 2), np.repeat([0.2, 0.6], 3)
    table = {"time": time, "contrast": contrast, "rate": 0.5 * (1 + contrast) * (1 - np.exp(-time / 0.07))}
    found = lab.fit_data(model, "n.tau", table, pattern="grating:frequency=0,flicker=0,frame_rate=10", **QUICK)
    assert values(found) == pytest.approx([0.07], rel=1e-5)


def test_a_noisy_node_predicts_its_average(one_node):
    model = one_node("out = poisson(0.1 * gain * u) / 0.1", (), gain=1.0)
    assert values(lab.fit_data(model, "n.gain", {"u": [1, 2], "count": [4, 11]}, **QUICK)) == pytest.approx([5])
    with pytest.raises(InputError, match="passes through a function"):
        lab.fit_data(one_node("out = relu(g*u + normal())", (), g=1.0), "n.g", {"u": [1, 2], "rate": [4, 11]})


def test_a_time_course_under_two_values_of_a_parameter(one_node):
    model = one_node("tau * dx/dt = gain * u - x", (2,), tau=1.0, gain=1.0)
    time, gain, unit = (values.ravel() for values in np.meshgrid([0.2, 1.0, 0.5], [1, 3], [0, 1]))
    rate = gain * (1 + unit) * (1 - np.exp(-time / 0.4))
    table = {"time": time, "n.gain": gain, "unit": unit, "u[0]": 1 + 0 * time, "u[1]": 2 + 0 * time, "rate": rate}
    assert values(lab.fit_data(model, "n.tau", table, **QUICK)) == pytest.approx([0.4], rel=1e-5)


@pytest.mark.parametrize("harmonic", ["f1", "F0"])
def test_a_patterns_parameters_are_conditions(one_node, harmonic):
    blur = {"G": {"type": "filter", "formula": "exp(-(f/width)**2)", "edges": "periodic"}}
    out = "G @ (2*u - 1)" if harmonic == "f1" else "2 * (G @ (2*u - 1))**2"
    model = one_node(f"out = {out}", (16, 16), operators=blur, width=5.0)
    frequency, contrast = np.array([4, 8, 12, 8]), np.array([0.5, 0.5, 0.5, 0.9])
    rate = (contrast * np.exp(-((frequency / 9) ** 2))) ** (1 if harmonic == "f1" else 2)
    table = {"Frequency (c/deg)": frequency, "contrast": contrast, "rate": rate}
    options = {"pattern": "grating:orientation=90", "unit": 37, "harmonic": harmonic}
    assert values(lab.fit_data(model, "n.width", table, **options, **QUICK)) == pytest.approx([9], rel=1e-6)
    with pytest.raises(InputError, match="is in rad"):
        lab.fit_data(model, "n.width", table | {"phase (rad)": contrast}, **options)


def test_thresholds_of_two_people_and_forced_choices():
    model, sigma = neurospec.loads(SEEING), np.array([0.02, 0.03, 0.05])
    patterns = [f"gabor:sigma={one},frequency=8" for one in sigma]
    norms = np.linalg.norm(4 * model.stimuli(patterns).array() - 2, axis=(1, 2))
    thresholds, pattern = 1 / (20 * norms), "gabor:frequency=8"
    tables = [{"sigma": sigma, "threshold": thresholds}, {"sigma": sigma, "log_sensitivity": -np.log10(2 * thresholds)}]
    found = lab.fit_data(model, "n.gain", tables, pattern=pattern, offsets=[1], **QUICK)
    assert values(found) == pytest.approx([20, 20 * np.log10(2)], rel=1e-3)
    contrast, trials = thresholds * [0.5, 1, 2], np.full(3, 10**6)
    table = {"stimulus": patterns, "contrast": contrast, "trials": trials}
    table["Correct (%)"] = 100 * ndtr(20 * contrast * norms / np.sqrt(2))
    assert values(lab.fit_data(model, "n.gain", table, **QUICK)) == pytest.approx([20], rel=1e-4)


def test_tables_on_different_scales_need_errors(line):
    rates = {"x": [1, 2], "rate": [2, 4]}
    with pytest.raises(InputError, match="measure in different ways"):
        lab.fit_data(line, "y.a", [rates, rates | {"sem": [1, 2]}], **QUICK)


def test_the_command_writes_a_spec_and_a_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.toml").write_text(LINE)
    (tmp_path / "t.csv").write_text("x,rate,cell\n1,2.5,a\n2,4.5,a\n3,6.5,a\n1,3.4,b\n2,6.6,b\n4,12.5,b\n")

    def run(*words):
        return CliRunner().invoke(app, ["fit", "line.toml", "--data", "t.csv", "--free", "y.a", *words])

    fits = json.loads(run("--by", "cell", "--json", "--plot", "a.png").output)["fits"]
    assert [fit["parameters"]["y.a"]["value"] for fit in fits] == pytest.approx([2, 63.1 / 21])
    assert fits[1]["data"]["t.csv"]["held_out"]["rms"] > fits[1]["data"]["t.csv"]["fitted"]["rms"]
    assert "3 of 6 rows" in run("--where", "cell=a", "--out", "a.toml").output
    assert neurospec.load("a.toml").parameters["y.a"] == 2
    assert "does not go with --data" in run("--held-out", "0.2").output


def fit_thresholds(table):
    stimuli = {"stimulus": [f"gabor:sigma={sigma},frequency=8" for sigma in (0.06, 0.08, 0.1)]}
    renamed = {"Sensitivity dB": "sensitivity"} if "Sensitivity dB" in table else None
    return lab.fit_data(neurospec.loads(SEEING), "n.gain", stimuli | table, rename=renamed, **QUICK)


CONTRASTS, ERRORS_DB = np.array([0.04, 0.02, 0.015]), np.array([0.5, 1, 2])
PLAIN_ERRORS = ERRORS_DB * CONTRASTS * np.log(10) / 20


@pytest.mark.parametrize(
    "table",
    [
        {"threshold": CONTRASTS, "sem": PLAIN_ERRORS},
        {"threshold (%)": 100 * CONTRASTS, "sem (%)": 100 * PLAIN_ERRORS},
        {"threshold (%)": 100 * CONTRASTS, "sem": 100 * PLAIN_ERRORS},
        {"threshold": CONTRASTS, "SEM (dB)": ERRORS_DB},
        {"log sensitivity (dB)": -20 * np.log10(CONTRASTS), "sem (log10)": ERRORS_DB / 20},
        {"Sensitivity dB": -20 * np.log10(CONTRASTS), "sem": ERRORS_DB},
        {"threshold (log10)": np.log10(CONTRASTS), "sem": ERRORS_DB / 20},
    ],
)
def test_thresholds_and_errors_on_any_scale_are_the_same_decibels(table):
    read = fit_thresholds(table).data[0].measurements
    assert read.observed == pytest.approx(20 * np.log10(CONTRASTS))
    assert read.errors == pytest.approx(ERRORS_DB)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"threshold": 100 * CONTRASTS}, "row 1.* a contrast of 4, and the display reaches black"),
        ({"log_threshold": -np.log10(CONTRASTS)}, "a contrast of 25"),
        ({"Threshold (dB)": 20 * np.log10(CONTRASTS)}, "from a contrast of 1, or of 1%"),
        ({"threshold": CONTRASTS, "sem (octaves)": ERRORS_DB / 6}, "in the unit of 'threshold'"),
        ({"log threshold (ln)": np.log(CONTRASTS)}, "other logarithms"),
        ({"log threshold (%)": np.log10(100 * CONTRASTS)}, "logarithm of a percentage"),
        ({"contrast": CONTRASTS, "proportion": [0.64, 0.7, 0.9], "trials": [2] * 3}, "0.64 is no share of 2 trials"),
    ],
)
def test_measurements_that_no_experiment_could_give_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        fit_thresholds(table)


def test_the_figure_shows_the_fit_of_a_condition_with_one_row():
    found = fit_thresholds({"threshold": CONTRASTS, "pedestal": [0, 0.1, 0.2]})
    fitted = [line for line in plot_data_fits({"": found}).axes[0].lines if line.get_label().startswith(" ")]
    assert [line.get_marker() for line in fitted] == ["_"] * 3
