"""Gabor functions of known shape get that shape, and are set beside a histogram of cells."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from neurospec.errors import InputError
from neurospec.experiments import reproduce
from neurospec.experiments.basis_shapes import beside_cells, shapes_of
from neurospec.experiments.experiment import Experiment, Outcome
from neurospec.experiments.simple_cells import FILE, SimpleCells, read_cells
from neurospec.learning import fit_gabors

EDGES = [0.1, 0.3, 0.9, 2.7]
COUNTS = [[4, 0, 0], [0, 4, 0], [0, 0, 0]]


def gabors(shapes, frequency=0.2):
    """At several orientations and phases. x runs across the stripes, as in Ringach (2002)."""
    down, right = np.indices((20, 20)) - 9.3
    images = []
    for number, (nx, ny) in enumerate(shapes):
        cos, sin = np.cos(0.7 * number), np.sin(0.7 * number)
        x, y = frequency * (right * cos + down * sin), frequency * (down * cos - right * sin)
        images.append(np.exp(-((x / nx) ** 2 + (y / ny) ** 2) / 2) * np.cos(2 * np.pi * x + 1.1 * number))
    return np.array(images)


@pytest.mark.parametrize("frequency", [0.15, 0.3])
def test_known_shapes_are_recovered(frequency):
    shapes = [(0.2, 0.2), (0.2, 0.6), (0.6, 0.25), (0.35, 0.5), (0.5, 0.8), (0.7, 0.7)]
    fits = fit_gabors(gabors(shapes, frequency))
    assert_allclose(shapes_of(fits), shapes, rtol=0.02)
    assert abs(fits.frequency[0] / frequency - 1) > 0.1  # so the peak of the spectrum would not have done


def test_bases_are_set_beside_cells_in_the_same_bins(undrawn):
    images = gabors([(0.2, 0.5)] * 3 + [(0.5, 0.5)] + [(0.5, 0.5)])
    images[-1] = np.random.default_rng(0).normal(size=(20, 20))
    fits = {"a": fit_gabors(images), "b": fit_gabors(gabors([(0.2, 0.2), (0.5, 0.5)] * 2))}
    beside_cells(fits, SimpleCells(np.array(EDGES), np.array(COUNTS)), out := Outcome())
    cells, long, _ = out.tables["bases_shapes"].rows
    assert cells[1] == 8 and long[1:4] == [4, 1, 0]
    assert [one.value for one in cells[4:]] == pytest.approx([0.3, 0.3, 1, 50])
    long, alike = (row[1:] for row in out.tables["bases_against_cells"].rows)
    assert [one.value for one in long] == pytest.approx([3**-0.25, 3**0.5, 3**0.75, 25])
    assert [one.value for one in alike] == pytest.approx([1, 1, 1, 0])
    assert long[1].low > 1 and alike[1].low < 1 < alike[1].high and not out.missing


def test_bases_outside_the_bins_are_counted_and_left_out(undrawn):
    cells = SimpleCells(np.array([0.3, 0.6, 0.9]), np.array([[1, 0], [0, 1]]))
    beside_cells({"a": fit_gabors(gabors([(0.2, 0.5)] * 2))}, cells, out := Outcome())
    assert out.tables["bases_shapes"].rows[1][1:4] == [0, 0, 2]
    assert {str(one) for one in out.tables["bases_against_cells"].rows[0][1:]} == {"undefined"}


def test_without_cells_the_report_says_what_to_supply(undrawn):
    beside_cells({"a": fit_gabors(gabors([(0.2, 0.5)]))}, None, out := Outcome())
    assert "--data" in out.missing and FILE in out.missing and "bases_shapes" in out.notes and not out.tables


def test_the_histogram_is_found_at_any_depth_and_its_rows_are_nx(tmp_path):
    with pytest.raises(InputError, match=f"holds no {FILE}"):
        read_cells(tmp_path)
    (path := tmp_path / "deep" / FILE).parent.mkdir()
    path.write_text(json.dumps({"edges": [1, 4, 16], "counts": [[0, 2], [0, 0]]}))
    assert read_cells(tmp_path).shapes.tolist() == read_cells(path).shapes.tolist() == [[2, 8], [2, 8]]
    (tmp_path / FILE).touch()
    with pytest.raises(InputError, match="more than one"):
        read_cells(tmp_path)


@pytest.mark.parametrize(
    ("stored", "why"),
    [
        ([], "not a histogram"),
        ({"edges": EDGES}, "not a histogram"),
        ({"edges": EDGES[1:], "counts": COUNTS}, "not a histogram"),
        ({"edges": EDGES[::-1], "counts": COUNTS}, "must increase"),
        ({"edges": EDGES, "counts": (np.array(COUNTS) / 8).tolist()}, "whole numbers"),
    ],
)
def test_a_file_that_is_no_histogram_of_cells_is_refused(stored, why, tmp_path):
    (tmp_path / FILE).write_text(json.dumps(stored))
    with pytest.raises(InputError, match=why):
        read_cells(tmp_path)


def note_cells(setting, out):
    out.notes.append(str(setting.cells is not None))


def test_adding_cells_repeats_only_the_experiment_that_takes_them(setting, tmp_path, monkeypatch):
    both = Experiment(("a",), "", note_cells), Experiment(("b",), "", note_cells, takes_cells=True)
    monkeypatch.setattr("neurospec.experiments.running.EXPERIMENTS", both)
    reproduce("a", setting, checkpoints=tmp_path)
    cells = SimpleCells(np.array(EDGES), np.array(COUNTS))
    found = reproduce((), replace(setting, cells=cells), checkpoints=tmp_path)
    assert found.reused == 1 and [outcome.notes for outcome in found.outcomes.values()] == [["False"], ["True"]]


def test_ringachs_cells_are_a_little_longer_than_wide(shared):
    nx, ny = read_cells(shared / "data" / "physiology").shapes.T
    assert len(nx) == 79 and 1 < np.exp(np.log(ny / nx).mean()) < 1.5
