import json

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import neurospec
from neurospec.analysis.comparison import compare
from neurospec.analysis.quality import measure_pairs
from neurospec.analysis.redundancy import along_layers
from neurospec.analysis.sweep import open_sweep, sweep
from neurospec.analysis.sweep.grid import parse_axis
from neurospec.errors import InputError, SpecError

R = np.array([[1.0, 2.0], [3.0, 6.0]])


class Interrupter:
    def __init__(self, after):
        self.left = after

    def __call__(self, done):
        self.left -= done
        if not self.left:
            raise KeyboardInterrupt


def test_measures_match_closed_forms_on_labelled_axes(leaky):
    grid = {"loop.w": [0.5, -1, 0], "drive.gain": [1, 2]}
    measures = ["mean", "sd", "min", "max:drive", "log_det:loop", "log_det:loop:r", "stability", "mismatch:loop:drive"]
    found = sweep(leaky, grid, measures, R, precision="double")
    w, gain = xarray.broadcast(found["loop.w"], found["drive.gain"])
    expected = {
        "mean": 3 * gain / (1 - w),
        "sd": R.std() * gain / (1 - w),
        "min": gain / (1 - w),
        "max:drive": 6 * gain,
        "log_det:loop": -2 * np.log(1 - w),
        "log_det:loop:r": 2 * np.log(gain / (1 - w)),
        "stability": w - 1,
        "mismatch:loop:drive": (w / (1 - w)) ** 2,
    }
    for name, values in expected.items():
        xarray.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-8)
    assert found["loop.w"].values.tolist() == [0.5, -1, 0]
    assert found["mean"].attrs["measure"] == "mean:loop"


def test_estimates_are_those_of_the_single_calls():
    model = neurospec.load("three_pixel", set={"dn.gamma": 0.5})
    stimuli = model.stimuli(count=600)
    names = ["delta_t:dn", "total_correlation:dn", "mismatch", "steps", "log_det:dn"]
    found = sweep("three_pixel", {"dn.gamma": [0.9, 0.5]}, names, stimuli, seed=3).sel({"dn.gamma": 0.5})
    change, compared = model.delta_t("dn", stimuli, seed=3), compare(model, stimuli)
    expected = {
        "delta_t:dn": change.bits,
        "delta_t:dn.standard_error": change.standard_error,
        "log_det:dn": change.jacobian.nats,
        "log_det:dn.standard_error": change.jacobian.standard_error * np.log(2),
        "total_correlation:dn": along_layers(model, stimuli, "dn", white_noise=False, seed=3)[0].per_coefficient.bits,
        "mismatch": compared.rows["three_pixel:wc"].mismatch.mean,
        "mismatch.null": compared.null.mean,
        "steps": model.simulate(stimuli, "wc").reports["wc"]["steps"].mean(),
    }
    assert {name: float(found[name]) for name in expected} == pytest.approx(expected, rel=1e-6)


def test_quality_follows_the_rated_images(tmp_path):
    rng = np.random.default_rng(0)
    reference, lines = rng.integers(60, 200, (16, 16)), ["reference,distorted,score"]
    Image.fromarray(np.uint8(reference)).save(tmp_path / "0.png")
    for level in range(1, 6):
        Image.fromarray(np.uint8(reference + 5 * level * rng.choice([-1, 1], (16, 16)))).save(tmp_path / f"{level}.png")
        lines.append(f"0.png,{level}.png,{10 - level}")
    (tmp_path / "scores.csv").write_text("\n".join(lines))
    model = neurospec.loads(
        'inputs.luminance.shape = [8, 8]\nparameters.g = 1\nnodes.y.equations = "out = luminance**g"'
    )

    def swept():
        return sweep(model, {"g": [0.5]}, "quality", scores=tmp_path / "scores.csv", checkpoints=tmp_path / "kept")

    assert swept()["quality"].item() == pytest.approx(1)
    Image.fromarray(np.uint8(reference)).save(tmp_path / "5.png")
    alone = measure_pairs(model.with_parameters({"g": 0.5}), tmp_path / "scores.csv", "y").agreement().correlation("y")
    found = [swept()[f"quality{part}"].item() for part in ("", ".low", ".high")]
    assert found == pytest.approx([alone.value, alone.low, alone.high], abs=1e-9)


def test_a_point_that_diverges_is_recorded_and_the_rest_go_on(leaky):
    found = sweep(leaky, {"loop.w": [0.5, 3, 0]}, ["mean:loop", "mean:drive", "mismatch:loop:drive"], R)
    assert found.status.values.tolist() == ["done", "diverged", "done"]
    np.testing.assert_allclose(found["mean:loop"], [6, np.nan, 3], rtol=1e-4)
    assert found["mean:drive"].values.tolist() == [3, 3, 3]
    assert ["Node 'loop' diverges" in message for message in found.message.values] == [False, True, False]


def test_other_failures_have_their_own_status():
    text = 'nodes.n.equations = "dx/dt = y - d*x\\ndy/dt = -x\\nout = x + log(c)"\nnodes.n.initial.x = 1\n'
    model = neurospec.loads(text + "nodes.n.parameters = { d = 1, c = 1 }")
    assert sweep(model, {"n.d": [0, 1]}, "mean").status.values.tolist() == ["oscillates", "done"]
    model = neurospec.loads(
        "samples_per_degree = 8\ninputs.luminance.shape = [8, 8]\n[nodes.n]\nparameters.c = 0\n"
        "equations = 'out = (G @ luminance - c)**0.5'\noperators.G = { type = 'gaussian', sigma = 0.1 }"
    )
    found = sweep(model, {"n.G.sigma": [-1, 0.1], "n.c": [0, 2]}, "mean", np.ones((8, 8)))
    assert found.status.values.tolist() == [["refused", "refused"], ["done", "not finite"]]


def test_specs_lists_and_equations_are_axes_too(leaky_file, tmp_path):
    (tmp_path / "weak.toml").write_text('extends = "leaky.toml"\nnodes.loop.parameters.w = 0')
    grid = {"drive.equations": ["out = gain * r", "out = gain * r**2"], "drive.gain": [[1, 0], 2, "1 + 2"]}
    found = sweep([leaky_file, tmp_path / "weak.toml"], grid, "mean", R)["mean"]
    drives = [[np.mean(gain * R**power) for gain in (np.array([1, 0]), 2, 3)] for power in (1, 2)]
    np.testing.assert_allclose(found, np.multiply.outer([2, 1], drives), rtol=1e-4)
    assert found.sel({"spec": "weak", "drive.gain": "[1, 0]"}).dims == ("drive.equations",)


def test_plain_numbers_derive_nothing_again(leaky, monkeypatch):
    monkeypatch.setattr("neurospec.simulation.simulator.build_graph", None)
    assert (sweep(leaky, {"loop.w": np.linspace(0, 0.5, 3)}, "mean", R).status == "done").all()


def test_patterns_are_drawn_again_when_the_resolution_is_an_axis():
    model = neurospec.loads('inputs.luminance.shape = [4, 4]\nnodes.y.equations = "out = luminance"')

    def gratings(model):
        return model.stimuli("grating")

    found = sweep(model, {"samples_per_degree": [20, 200]}, "sd", gratings)["sd"]
    alone = [gratings(model.with_parameters({"samples_per_degree": n})).array().std() for n in (20, 200)]
    np.testing.assert_allclose(found, alone, rtol=1e-4)
    assert alone[0] > 2 * alone[1]


def test_any_function_is_a_measure(leaky):
    def parts(model, stimuli):
        stimuli *= 2  # which must not reach the next point
        responses = model.simulate(stimuli, "loop").arrays["loop"]
        return {"by_unit": responses.mean(axis=0), "top": responses.max()}

    found = sweep(leaky, {"loop.w": [0.5, 0, 2]}, {"own": parts, "w": lambda model, _: model.parameters["loop.w"]}, R)
    np.testing.assert_allclose(found["own.by_unit"], [[8, 16], [4, 8], [np.nan] * 2], rtol=1e-4)
    np.testing.assert_allclose(found["own.top"], [24, 12, np.nan], rtol=1e-4)
    assert found["w"].values.tolist() == [0.5, 0, 2]


def test_the_file_holds_the_result_and_what_made_it(leaky, tmp_path):
    found = sweep([leaky, leaky], {"loop.w": [0, 2]}, ["mean", "steps"], R, out=tmp_path / "s.nc", precision="double")
    xarray.testing.assert_identical(opened := open_sweep(tmp_path / "s.nc"), found)
    assert neurospec.loads(json.loads(opened.attrs["specs"])["spec (2)"]).parameters["loop.w"] == 0.5
    found.assign_attrs(neurospec_sweep_format=2).to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="format 2"):
        open_sweep(tmp_path / "new.nc")
    neurospec.save_result(leaky.simulate(R), tmp_path / "other.nc")
    with pytest.raises(InputError, match="not a sweep"):
        open_sweep(tmp_path / "other.nc")


def test_an_interrupted_sweep_resumes_and_then_leaves_nothing(leaky, cache, tmp_path, monkeypatch):
    arguments = leaky, {"loop.w": [2, 0.1, 0.2, 0.3, 0.4]}, ["mean", "steps"], R
    whole = sweep(*arguments)
    with pytest.raises(KeyboardInterrupt):
        sweep(*arguments, advance=Interrupter(3), out=tmp_path / "s.nc")
    assert not (tmp_path / "s.nc").exists()
    stream, run = neurospec.Model.stream, []
    monkeypatch.setattr(
        neurospec.Model, "stream", lambda m, *a, **k: run.append(m.parameters["loop.w"].item()) or stream(m, *a, **k)
    )
    resumed = sweep(*arguments)
    assert (run, resumed.attrs["resumed"]) == ([0.3, 0.4], 3)
    xarray.testing.assert_equal(resumed, whole)
    assert not list(cache.iterdir())


def test_nothing_that_changed_gets_an_old_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def swept(level=51, power=1, weight=1, values=(1, 2), measure="mean", patch_seed=0, **options):
        Image.fromarray(np.full((4, 4), level, np.uint8)).save("scene.png")
        (tmp_path / "w.csv").write_text(f"{weight},0\n0,1\n")
        (tmp_path / "m.toml").write_text(
            f'inputs.luminance.shape = [2]\n[nodes.y]\nequations = "out = g * (W @ luminance**{power})"\n'
            'parameters.g = 1\noperators.W = { type = "matrix", file = "w.csv" }'
        )
        stimuli = neurospec.load("m.toml").stimuli("scene.png", 3, patch_seed)
        return sweep("m.toml", {"y.g": values}, {"m": measure}, stimuli, checkpoints="kept", **options)

    first = swept()
    assert [swept().attrs["resumed"], swept(values=(3, 2)).attrs["resumed"], swept(threads=1).attrs["resumed"]] == [
        2,
        1,
        2,
    ]
    for change in ({"level": 52}, {"power": 2}, {"weight": 3}, {"measure": "sd"}, {"measure": "mean:luminance"}):
        assert (swept(**change)["m"] != first["m"]).any(), change
    for change in ({"patch_seed": 1}, {"seed": 1}, {"precision": "double"}, {"backend": "scipy"}):
        assert swept(**change).attrs["resumed"] == 0, change
    assert [swept(measure=lambda *_, k=k: k)["m"][0] for k in (1, 2)] == [1, 2]
    monkeypatch.setattr("neurospec.jobs.fingerprints.software", lambda: "a later version")
    assert swept().attrs["resumed"] == 0


def test_a_fault_in_a_function_is_raised_and_finished_points_are_kept(leaky, cache):
    with pytest.raises(IndexError):
        sweep(leaky, {"drive.gain": [0, 1]}, lambda model, _: [7][int(model.parameters["drive.gain"])], R)
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"loop.ww": [1]}}, "Did you mean 'w'"),
        ({"grid": {"loop.w": []}}, "one or more values"),
        ({"grid": {"loop.w": 0.5}}, "one or more values"),
        ({"grid": {"loop.w": [0, 0.0]}}, "more than once"),
        ({"grid": {"loop.w": [0, np.nan]}}, "loop.w=nan"),
        ({"grid": {"loop.w": range(2000), "drive.gain": range(2000)}}, "1,000,000 points"),
        ({"grid": {"loop.w": [f"{n}*1" for n in range(10_001)]}}, "The limit is 10,000"),
        ({"set": {"loop.w": 0}}, "both set and varied"),
        ({"measures": "stabilty"}, "Did you mean 'stability'"),
        ({"measures": "mean:lop"}, "Did you mean 'loop'"),
        ({"measures": "mean:loop:drive"}, "Write mean:NODE"),
        ({"measures": "steps:drive"}, "no dynamics"),
        ({"measures": "mismatch"}, "mismatch:loop:REFERENCE"),
        ({"measures": "quality"}, "scores"),
        ({"measures": "delta_t"}, "cannot be measured at any point.*samples"),
        ({"measures": "log_det", "time": 1}, "steady state"),
        ({"measures": []}, "needs a measure"),
        ({"measures": [lambda *_: 1, lambda *_: 2]}, "Two measures"),
        ({"measures": {"status": "mean"}}, "taken"),
        ({"measures": {"a/b": "mean"}}, "no slash"),
        ({"measures": lambda *_: 1, "precision": "double"}, "Only built-in"),
        ({"measures": lambda model, _: np.ones(1 + int(model.parameters["loop.w"] > 0))}, "shape"),
        ({"backend": "nmpy"}, "Did you mean 'numpy'"),
        ({"out": "sweep.csv"}, "NetCDF"),
        ({"out": "nowhere/sweep.nc"}, "folder"),
    ],
)
def test_mistakes_are_named(leaky, options, message):
    with pytest.raises((InputError, SpecError), match=message):
        sweep(leaky, **{"grid": {"loop.w": [0, 0.5]}, "stimuli": R} | options)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from([",", ", ", " ,"]))
def test_a_list_of_numbers_reads_back(numbers, comma):
    assert parse_axis(f"a.b = {comma.join(map(repr, numbers))}") == ("a.b", numbers)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.1..0.4:4", [0.1, 0.2, 0.3, 0.4]),
        ("-0.1..0.2:4", [-0.1, 0, 0.1, 0.2]),
        ("16 .. .25 : 4 : LOG", [16, 4, 1, 0.25]),
        ("1E-20..1:3:log", [1e-20, 1e-10, 1]),
        ("1,2,", [1, 2]),
        ("{scale=[1, 2]}, 3", [{"scale": [1, 2]}, 3]),
    ],
)
def test_axes_as_users_write_them(text, values):
    assert parse_axis(f"a={text}")[1] == values


@pytest.mark.parametrize(
    "text",
    ["a", "a=", "=1", "a=0:0.1:1", "a=0..1", "a=1;2", "a=1 2", "a=0..1:1", "a=0..1:3:log", "a=[1,2]", "a=0..1e999:3"],
)
def test_an_axis_in_doubt_is_refused(text):
    with pytest.raises(InputError):
        parse_axis(text)


def test_a_result_as_stimuli_is_simulated_again_at_each_point(leaky):
    def total(model, stimuli):
        return model.simulate(stimuli, "loop", compile=False).arrays["loop"].sum()

    saved = leaky.simulate(R, ["r", "drive", "loop"], compile=False)
    result = sweep(leaky, {"drive.gain": [1, 3]}, ["mean", total], saved)
    assert result["mean"].values == pytest.approx([6, 18], rel=1e-3)
    assert result["total"].values == pytest.approx([24, 72], rel=1e-3)


def test_a_result_of_images_gives_the_log_det_of_those_images():
    model = neurospec.load("three_pixel")
    patches = model.stimuli(count=200)
    saved, live = (
        sweep(model, {"dn.gamma": [0.5]}, "log_det:dn", stimuli)["log_det:dn"].item()
        for stimuli in (model.simulate(patches, compile=False), patches)
    )
    assert saved == pytest.approx(live)


def test_a_node_that_the_stimuli_bypass_cannot_be_varied(leaky):
    with pytest.raises(InputError, match="'drive' never runs"):
        sweep(leaky, {"drive.gain": [1, 3]}, "mean", {"drive": R})
    assert sweep(leaky, {"loop.w": [0, 0.5]}, "mean", {"drive": R})["mean"].values == pytest.approx([3, 6], rel=1e-3)


def test_a_measure_that_gives_nan_is_not_done(leaky):
    def gain(model, stimuli):
        return model.parameters["drive.gain"] or np.nan

    assert sweep(leaky, {"drive.gain": [0, 1]}, gain, R).status.values.tolist() == ["not finite", "done"]


def test_the_error_of_a_mismatch_leaves_out_scenes(tmp_path):
    """The mismatch is mean(r)², which differs between the scenes. So there are two observations, not 200."""
    model = neurospec.loads("""
    inputs.r.shape = [2]
    nodes.same.equations = "out = r"
    nodes.gained = { equations = "out = r * (1 + M @ r)", operators.M.type = "mean" }
    """)
    rng, paths = np.random.default_rng(0), [tmp_path / "dim.npy", tmp_path / "bright.npy"]
    for path, level in zip(paths, (0.2, 0.8), strict=True):
        scene = level + 1e-4 * rng.random((64, 64))
        scene[0] = 1  # a scene is scaled by its white
        np.save(path, scene)
    patches = model.stimuli(paths, 200)
    by_scene = np.mean(model.simulate(patches, "r", compile=False).arrays["r"], axis=1) ** 2
    means = [by_scene[patches.origin[0] == scene].mean() for scene in (0, 1)]
    result = sweep(model, None, {"m": "mismatch:gained:same"}, patches)
    assert np.ptp(means) > 0.1
    assert result["m.standard_error"].item() == pytest.approx(np.ptp(means) / 2, rel=1e-3)
