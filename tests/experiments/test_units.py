"""No number rests on the units of files that are not calibrated, and calibrated ones give their own light."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neurospec
from neurospec.analysis.redundancy import along_layers
from neurospec.analysis.redundancy.samples import Responses
from neurospec.analysis.windows import Window
from neurospec.errors import InputError
from neurospec.experiments import layers, neighbours, reproduce
from neurospec.experiments.claims import UNTESTED
from neurospec.stimuli import scenes_from_array
from neurospec.stimuli.formats.stored import Stored

RNG = np.random.default_rng(0)
LIGHTS = [RNG.uniform(0.1, 1, (90, 90)) * 4 ** (number % 2) for number in range(8)]
EXPOSURES = 2.0 ** RNG.integers(-6, 6, len(LIGHTS))
UNADAPTED = """
inputs.cones = { scene = "cones", shape = [2, 2], channels = ["L", "M", "S"] }
inputs.white = { scene = "white", shape = [], channels = ["L", "M", "S"] }
nodes.saturated = { inputs = { c = "cones" }, equations = "out = c / (c + 1)" }
nodes.adapted = { inputs = { c = "cones", w = "white" }, equations = "out = c / w" }
"""


def exposed(exposures, is_calibrated):
    return [
        scenes_from_array(light * exposure, calibration=1 / exposure if is_calibrated else None)[0]
        for light, exposure in zip(LIGHTS, exposures, strict=True)
    ]


def run(name, setting, scenes):
    (outcome,) = reproduce(name, replace(setting, scenes=scenes)).outcomes.values()
    assert not outcome.failure
    return outcome


def numbers(outcome):
    cells = [cell for table in outcome.tables.values() for row in table.rows for cell in row]
    cells += [value for finding in outcome.findings.values() for value in finding.values.values()]
    return [cell.value for cell in cells if hasattr(cell, "value")]


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_fig_12_does_not_depend_on_the_exposures(setting, undrawn, monkeypatch, is_calibrated):
    monkeypatch.setattr(neighbours, "RADIUS", 4)
    plain, varied = (run("fig12", setting, exposed(given, is_calibrated)) for given in (np.ones(8), EXPOSURES))
    assert_allclose(numbers(plain), numbers(varied), atol=1e-6)
    assert ("adaptation_half_a_bit" in varied.findings) == is_calibrated != ("calibration=" in varied.missing)


@pytest.mark.parametrize("name", ["fig10", "table1", "table1_plain", "table1_variants"])
def test_arbitrary_units_give_no_original_light(setting, undrawn, monkeypatch, name):
    windows = [Window("dense", 2), Window("sparse", 12)]
    for constant, chosen in (("PAPER_WINDOWS", windows), ("DENSE", windows[:1]), ("SPARSE", windows[1:])):
        monkeypatch.setattr(layers, constant, chosen)
    found = reproduce(name, replace(setting, scenes=exposed(EXPOSURES, False), node="dn"))
    (outcome,) = found.outcomes.values()
    assert not outcome.failure and "camerasettings.txt" in outcome.missing
    assert not any("original" in row for table in outcome.tables.values() for row in table.rows)
    if name != "fig10":
        assert set(outcome.tables) <= {"fig16_layers"}
        assert all(one.verdict == UNTESTED and not one.values for _, one in found.findings)


def test_which_scenes_share_a_unit(setting):
    photographs, lit, raw = setting.scenes, exposed(EXPOSURES, True), exposed(EXPOSURES, False)
    for scenes in (photographs, lit, raw[:1]):
        assert not replace(setting, scenes=scenes).unit_mismatch
    for scenes in (raw, lit + raw[:1], lit + photographs):
        with pytest.raises(InputError, match="not on one scale"):
            replace(setting, scenes=scenes).unadapted()


def test_unadapted_light_is_in_cd_per_square_metre(setting):
    noisy = np.where(LIGHTS[0] < 0.2, -0.005, LIGHTS[0])  # within the tolerance of its own white
    grey = scenes_from_array(noisy, calibration=900)
    cube = scenes_from_array(np.full((40, 40, 33), 0.5), wavelengths="400-720", illuminant="A", calibration=2, white=1)
    first, second = replace(setting, scenes=grey + cube).unadapted().scenes
    assert_allclose(first.luminance, 900 * noisy.clip(0))
    assert_allclose(second.luminance, cube[0].white_level / 2)


def test_responses_to_unadapted_light_are_pooled_only_in_one_unit():
    model = neurospec.loads(UNADAPTED)
    raw = model.stimuli(exposed(EXPOSURES, False), 400)
    assert list(Responses(model, raw).spaces) == ["adapted"]
    for measure in (lambda: along_layers(model, raw, "saturated"), lambda: model.delta_t("saturated", raw)):
        with pytest.raises(InputError, match=r"'saturated' depends on the level of light.*calibration="):
            measure()
    plain, varied = (model.stimuli(exposed(given, True), 400) for given in (np.ones(8), EXPOSURES))
    first, second = (along_layers(model, given, "saturated", white_noise=False)[0] for given in (plain, varied))
    assert first.per_coefficient.bits == pytest.approx(second.per_coefficient.bits)


def test_each_scene_is_read_once(setting, undrawn, monkeypatch):
    reads, read = [], Stored.read
    monkeypatch.setattr(Stored, "read", lambda self, *where: reads.append(self.name) or read(self, *where))
    cubes = [
        scenes_from_array(RNG.random((4, 4, 33)), lamp, wavelengths="400-720", illuminant=lamp)[0]
        for lamp in ("A", "D50", "D65", "FL2")
    ]
    assert run("fig6", setting, cubes).findings and reads == ["A", "D50", "D65", "FL2"]
    lit = replace(setting, scenes=cubes)
    assert lit.whites.tolist() == lit.whites.tolist() and len(reads) == 8
