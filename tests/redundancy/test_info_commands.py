import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from neurospec.cli.main import app


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch, rng):
    """Column 1 is column 0 plus noise, column 2 is independent, and after.npy has the sources."""
    monkeypatch.chdir(tmp_path)
    sources = rng.normal(size=(4000, 3))
    mixed = sources @ np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]])
    np.savetxt("before.csv", mixed, delimiter=",", header="a,b,c", comments="")
    np.save("grouped.npy", np.column_stack([np.arange(4000) // 400, mixed]))
    np.save("after.npy", sources)
    np.save("zeros.npy", np.zeros(4000))


def run(line, code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


def test_measures_of_a_table():
    total = run("info tc grouped.npy --group-column 0 --seed 3 --json")
    assert total["total_correlation"]["bits"] == pytest.approx(0.5, abs=0.05)
    assert (total["columns"], total["resampled"], total["total_correlation"]["seed"]) == (3, "10 groups", 3)
    pairs = run("info mi grouped.npy --group-column 0 --json")["pairs"]
    assert [(pair["x"], pair["y"]) for pair in pairs] == [([1], [2]), ([1], [3])]
    assert [pair["bits"] for pair in pairs] == pytest.approx([0.5, 0], abs=0.05)
    assert run("info mi before.csv --x 0 --y 1-2 --json")["pairs"][0]["bits"] == pytest.approx(0.5, abs=0.05)
    change = run("info delta-t before.csv after.npy --log-dets zeros.npy --rbig --json")
    assert [change[key]["bits"] for key in ("theory", "rbig")] == pytest.approx([0.5, 0.5], abs=0.06)
    entropies = [entry["entropy"]["bits"] for entry in run("info marginals before.csv --json")["marginals"]]
    assert entropies == pytest.approx([2.047, 2.547, 2.047], abs=0.06)


def test_a_saved_result_gives_what_its_spec_does():
    run("simulate three_pixel --patches 1000 --out saved.nc")
    for measure, key in [("tc", "rows"), ("mi", "maps"), ("delta-t", "nodes"), ("marginals", "marginals")]:
        saved = run(f"info {measure} saved.nc --node wc --json")[key]
        assert saved == run(f"info {measure} three_pixel --patches 1000 --node wc --json")[key]


def test_a_saved_time_course():
    run("simulate three_pixel --patches 300 --keep wc --time 2 --moments 3 --out course.nc")
    rows = run("info tc course.nc --json")["rows"]
    assert [row["time"] for row in rows] == [0, 1, 2] and rows[0]["since_start"]["bits"] == 0
    assert "time course" in run("info marginals course.nc", code=1)


def test_a_comparison_with_another_spec():
    rows = run("info tc three_pixel --node dn --samples 1000 --against three_pixel:dn --json")["rows"]
    assert rows[0]["comparison"]["difference"]["bits"] == 0
    changed = run("info tc three_pixel --node dn --samples 1000 --against three_pixel:dn --set dn.gamma=2 --json")
    assert changed["rows"][0]["comparison"]["second"] == rows[0]["per_coefficient"]
    assert changed["rows"][0]["comparison"]["difference"]["bits"] != 0


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("tc three_pixel --samples 500 --against dn", "white noise"),
        ("tc three_pixel --samples 300 --node wc --time 2", "since the start"),
        ("tc before.csv", "bits a column"),
        ("mi retina_v1_dn --node masked,v1 --samples 200 --radius 2", "scale 2, 0°"),
        ("mi three_pixel --samples 500", "unit 2"),
        ("delta-t three_pixel --patches 2000 --node dn,wc", "sign and state"),
        ("delta-t three_pixel --patches 2000 --node dn --plane", "by RBIG"),
        ("marginals sparse_coding --node code --patches 30", "tied"),
    ],
)
def test_summary_and_figure(line, shown, tmp_path):
    summary = run(f"info {line} --plot figure.svg")
    assert shown in summary and "standard error" in summary and "seed 0" in summary
    assert (tmp_path / "figure.svg").stat().st_size > 5000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tc missing.csv", "missing.csv"),
        ("tc scene.png", "Name a spec"),
        ("tc three_pixel grating --patches 100", "is constant"),
        ("tc missing.nc", "missing.nc"),
        ("tc before.csv --window dense:3", "--window does not go with a table"),
        ("tc before.csv --group-column 1", "does not sort"),
        ("tc three_pixel --window dense:big", "dense:13"),
        ("tc three_pixel --window dence", "Did you mean 'dense'"),
        ("tc three_pixel --node dm", "no node or input 'dm'"),
        ("tc three_pixel --time -1", "positive duration"),
        ("tc three_pixel --plot figure.doc", ".png"),
        ("mi before.csv --x 0 --y 0", "none in both"),
        ("mi before.csv --x 3", "no column 3"),
        ("mi three_pixel --unit 3", "count from 0"),
        ("delta-t before.csv", "needs one more"),
        ("delta-t before.csv zeros.npy", "differ in shape"),
    ],
)
def test_a_mistake_gets_one_message(line, cause):
    assert cause in run(f"info {line}", code=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mi three_pixel --scale 2", "--scale does not go with wc. Use --unit"),
        ("mi retina_v1_dn --node v1 --unit 4", "--unit does not go with v1. Use --scale"),
        ("mi retina_v1_dn --node luminance --orientation 0", "--orientation does not go with luminance"),
        ("delta-t before.csv after.npy --no-rbig", "needs --log-dets"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(line, message):
    assert message in CliRunner().invoke(app, ["info", *line.split()]).output


@pytest.mark.parametrize("index", ["", "unnamed", "as R writes it"])
def test_words_are_labels_and_keep_their_columns(rng, index):
    """`side` tells the sign of `rate`, which is one bit, and nothing of `noise`."""
    sides, (noise, size) = rng.choice(["left", "right"], 2000), rng.normal(size=(2, 2000))
    rates = np.where(sides == "left", -1, 1) * (1 + abs(size))
    lines = [f"{side},{noise[n]},mouse {'abcde'[n // 400]},{rates[n]}" for n, side in enumerate(sides)]
    lines = [f"{n},{line}" if index else line for n, line in enumerate(lines)]
    Path("trials.csv").write_text("\n".join(["," * (index == "unnamed") + "side,noise,subject,rate", *lines]))

    pairs = run("info mi trials.csv --x 0 --group-column subject --json")["pairs"]
    assert [(pair["x"], pair["y"]) for pair in pairs] == [([0], [1]), ([0], [3])]
    assert [pair["bits"] for pair in pairs] == pytest.approx([0, 1], abs=0.03)
    assert run("info mi trials.csv --x side --group-column 2 --json")["pairs"] == pairs
    assert "Column 0 (side) of trials.csv holds words, and is left out" in run("info tc trials.csv")
    assert "Did you mean 'rate'" in run("info mi trials.csv --x rates", code=1)


def test_columns_that_cannot_be_measured_are_refused_by_name(rng):
    lines = [f"{n},cell {n},{'ab'[n % 2] * (n != 7)},{value},{-value}" for n, value in enumerate(rng.random(100))]
    Path("cells.csv").write_text("\n".join(["id,name,kind,a,b", *lines]))
    assert "no column 0" in run("info mi cells.csv --x 0", code=1)
    assert "1 (name) holds words that seldom recur" in run("info mi cells.csv --x 1", code=1)
    assert "2 (kind) has no label in sample 8" in run("info mi cells.csv --x kind", code=1)
    Path("cells.csv").write_text(Path("cells.csv").read_text().replace(",,", ",B,"))
    assert "2 (kind) has 'B' once" in run("info mi cells.csv --x kind", code=1)


@pytest.mark.parametrize("header", [["shown,reported"], ["Choices", "shown,reported"], []])
def test_a_table_of_words_alone(rng, header):
    """The observer tells up from down and left from right, but not within those pairs."""
    shown = rng.choice(["up", "down", "left", "right"], 1000)
    lines = [f"{word},{'vertical' if word in ('up', 'down') else 'horizontal'}" for word in shown]
    Path("choices.csv").write_text("\n".join(header + lines))
    (pair,) = run("info mi choices.csv --json")["pairs"]
    assert (pair["bits"], pair["samples"]) == (pytest.approx(1, abs=0.02), 1000)


def test_whole_numbers_in_a_file_are_labels(rng):
    np.savetxt("directions.csv", 10 * rng.integers(36, size=3000), fmt="%d")
    (found,) = run("info marginals directions.csv --json")["marginals"]
    assert found["entropy"]["bits"] == pytest.approx(np.log2(36), abs=0.02)
