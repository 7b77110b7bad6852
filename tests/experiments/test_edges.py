"""The comparison of periodic with mirrored edges changes only the edges, and finds the seam where sides join."""

from dataclasses import replace

import numpy as np
import pytest

import neurospec
from neurospec.analysis.noise_floor import noise_floors
from neurospec.analysis.plane import Plane
from neurospec.analysis.windows import Window
from neurospec.experiments import Setting, Sizes, edges, reproduce
from neurospec.experiments.cells import Surface
from neurospec.experiments.experiment import Outcome
from neurospec.information import Estimate
from neurospec.stimuli import scenes_from_array

SMALL = """
extends = "retina_v1_dn"
inputs.luminance.shape = [8, 8]
nodes.masked.equations = "out = luminance - mean(luminance)"
nodes.v1.operators.pyramid.scales = 1
nodes.dn.parameters.rbar = { scale = [1, 1, 1], measure = "abs(r)" }
nodes.dn.parameters.ebar = { scale = [1, 1, 1], measure = "e" }
nodes.alone.equations = "out = sign(v1) * abs(v1)**0.6"
"""


def on_noise(ramp):
    """A ramp has no structure inside a patch, but a step where opposite sides are joined."""
    rng, slope = np.random.default_rng(0), ramp * np.arange(120) * np.arange(1, 9)[:, None, None] / 4
    lights = 1 + rng.uniform(0, 0.1, (8, 120, 120)) + slope
    scenes = [scenes_from_array(light, calibration=1, white=1)[0] for light in lights]
    return Setting(neurospec.loads(SMALL), "alone", scenes, None, Sizes("small", 300, 120, 20, 0, 0, 1200, 0, 0, 0), 0)


def table_of(name, setting):
    (outcome,) = reproduce(name, setting).outcomes.values()
    assert not outcome.failure and not outcome.missing
    return outcome.tables


def test_only_the_edges_differ():
    setting = on_noise(0)
    ramp = {"masked": np.linspace(0, 1, 8) * np.ones((1, 8, 1))}
    periodic, mirrored = (
        one.model.simulate(ramp, "v1", compile=False).arrays["v1"]
        for one in edges.with_each_edge(setting, Outcome()).values()
    )
    assert np.array_equal(periodic, setting.model.simulate(ramp, "v1", compile=False).arrays["v1"])
    assert periodic.shape == mirrored.shape and abs(mirrored[:, :64]).max() < 0.1 * abs(periodic[:, :64]).max()


def test_delta_t_finds_the_seam_of_a_ramp(undrawn, monkeypatch):
    rng, counts = np.random.default_rng(0), np.full((2, 2), 10)
    shared = rng.normal(0, 1, 8)

    def planes_of(setting):
        is_periodic = setting.model.spec.document.nodes["v1"].operators["pyramid"].edges == "periodic"
        change = Estimate.of_mean((10 + shared) * (1 if is_periodic else 0.75), method="test", groups=np.arange(8))
        return dict.fromkeys(("dn", "alone"), Plane(np.arange(2), counts, dict.fromkeys(np.ndindex(2, 2), change)))

    monkeypatch.setattr(edges, "planes_of", planes_of)
    rows = {tuple(row[:3]): row[3:] for row in table_of("full_scale_edges", on_noise(0.05))["full_scale_edges"].rows}
    periodic, mirrored, difference, share = rows["dn", "all patches", "measured for each edge"]
    assert difference.low > 0 and difference.value == pytest.approx(periodic.value - mirrored.value)
    assert share.value == pytest.approx(100 * difference.value / periodic.value)
    assert rows["dn", "all patches", "the spec's"][0] != periodic
    alone = rows["alone", "all patches", "the spec's"][2]
    assert alone.low < 0 < alone.high  # with no interaction there is no ΔT for the seam to change
    assert tuple(rows["dn", "mean of the cells", "measured for each edge"][3]) == pytest.approx((25, 25, 25))


def test_there_is_no_share_of_a_delta_t_that_may_be_0():
    change = Estimate.of_mean([1.0, -1, 2, -1.5], method="test", groups=np.arange(4))
    surface = Surface(Plane(np.arange(2), np.ones((2, 2)), {}), dict.fromkeys(np.ndindex(2, 2), change))
    assert np.isnan(
        [edges.compare_surfaces(surface, surface)[3].value, edges.compare_totals(change, change)[3].value]
    ).all()


def test_table_1_corrects_each_edge_by_its_own_white_noise(monkeypatch):
    monkeypatch.setattr(edges, "WINDOWS", (window := Window("sparse", 4),))
    monkeypatch.setattr(edges, "_with_own_gains", lambda setting: setting)
    tables = table_of("table1_edges", setting := replace(on_noise(0.05), node="dn"))
    bits = {row[1]: row[2:] for row in tables["table1_edges_bits"].rows}
    assert bits["white noise"][0].value == pytest.approx(noise_floors(setting.model, "v1", [window])[window].bits, 0.15)
    assert bits["white noise"][0] != bits["white noise"][1]
    for _, layer, *shares in tables["table1_edges"].rows:
        raw, corrected = np.reshape([share.value for share in shares], (2, 3))
        assert [raw[2], corrected[2]] == pytest.approx([raw[0] - raw[1], corrected[0] - corrected[1]])
        per_bit = raw[2] / (bits[layer][1].value - bits[layer][0].value)
        assert corrected[:2] - raw[:2] == pytest.approx([per_bit * noise.value for noise in bits["white noise"]])


@pytest.mark.parametrize("name", ["table1_edges", "full_scale_edges"])
def test_a_v1_without_a_steerable_pyramid_has_no_edges_to_compare(name):
    spec = 'inputs.luminance.shape = [16, 16]\nnodes.v1.equations = "out = 2 * luminance"'
    (outcome,) = reproduce(name, replace(on_noise(0), model=neurospec.loads(spec))).outcomes.values()
    assert "no steerable pyramid" in outcome.missing and not outcome.tables
