"""Movies through models: closed forms, units of time, blocks, files and commands."""

import json
import tracemalloc

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import integrate, stats
from typer.testing import CliRunner

import neurospec
from neurospec.analysis.redundancy import in_time
from neurospec.cli.main import app
from neurospec.engine.backend import Backend
from neurospec.errors import DivergenceError, InputError
from neurospec.simulation import movie_run

LOW_PASS = """
inputs.u.shape = [2]
nodes.square.equations = "out = u*u"
nodes.n.equations = "tau * dx/dt = square - x"
nodes.n.parameters.tau = 0.5
"""
PICTURE = 'inputs.u.shape = [4, 4]\ntime_unit = "ms"\nnodes.n.equations = "30 * dx/dt = u - x"'
MODEL = neurospec.loads(LOW_PASS)


def movie_of(frames, times, **attrs):
    time = xarray.DataArray(times, dims="time", attrs=attrs)
    return xarray.DataArray(frames, {"time": time}, ("sample", "time", "unit")[-np.ndim(frames) :])


def low_passed(frames, begins, kept, tau):
    """The sum of a step response for each change, for frames (..., time, unit)."""
    steps = 1 - np.exp(-np.maximum(np.subtract.outer(kept, begins), 0) / tau)
    return steps @ np.diff(frames, axis=-2, prepend=0)


def neurospec_says(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


TICKS = st.sets(st.integers(1, 40), min_size=1, max_size=12).map(lambda ticks: np.array(sorted(ticks)) / 10)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(TICKS, TICKS, st.sampled_from([1, 100, 10**6]))
def test_any_frames_and_times_in_blocks_of_any_size(later, kept, block_values):
    begins = np.append(0, later)
    frames = np.random.default_rng(0).normal(size=(3, len(begins), 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(movie_run, "BLOCK_VALUES", block_values)
        found = MODEL.simulate(movie_of(frames, begins), time=kept, precision="double", compile=False)
    assert_allclose(found["n"], low_passed(frames**2, begins, kept, 0.5), atol=1e-7)
    assert_array_equal(found["u"], frames[:, np.searchsorted(begins, kept, "right") - 1])
    assert_array_equal(found["square"], found["u"] ** 2)


def test_movies_with_their_own_times_mix_with_stills_and_with_t():
    model = neurospec.loads("""
        inputs = { a.shape = [2], b.shape = [2], c.shape = [2] }
        nodes.twice.equations = "out = 2*c"
        nodes.n.equations = "dx/dt = a*b + twice*t"
    """)
    inputs = {"a": movie_of([[1, 1], [3, 3]], [0, 1]), "b": movie_of([[1, 2], [0, 5]], [0, 1.5]), "c": np.eye(2)}
    found = model.simulate(inputs, ["n", "twice"], time=[2], compile=False)
    assert_allclose(found["n"][:, 0], np.array([2.5, 12.5]) + 4 * np.eye(2), rtol=1e-6)
    assert_array_equal(found["twice"], 2 * np.eye(2))


def test_euler_steps_take_the_frame_at_their_start():
    movie = movie_of([[1, 1], [2, 2]], [0, 0.25])
    found = MODEL.simulate(movie, "n", time=[0.4], method="euler", step=0.1, compile=False)
    assert_allclose(found["n"], 0.8 * (1 - 0.8**3) + 0.2 * 4, rtol=1e-6)
    with pytest.raises(InputError, match="pass over frames"):
        MODEL.simulate(movie, "n", time=1, method="euler", step=0.3)


def test_only_the_stiff_samples_change_their_method_and_in_mid_movie(monkeypatch):
    monkeypatch.setattr(movie_run, "BLOCK_VALUES", 48)
    rates = np.ones((2, 9, 2))
    rates[1, 5:] = 1e7
    model = neurospec.loads('inputs.u.shape = [2]\nnodes.n.equations = "dx/dt = u*(1 - x)"')
    found = model.simulate(movie_of(rates, range(9)), "n", time="frames", compile=False)
    assert_allclose(found["n"], 1 - np.exp(rates - rates.cumsum(axis=1)), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"method": "euler", "step": 2**-9}], ids=["adaptive", "euler"])
def test_a_delay_reaches_back_over_blocks_and_more_frames_than_its_first_history_holds(monkeypatch, options):
    monkeypatch.setattr(movie_run, "BLOCK_VALUES", 500)
    begins = np.arange(320) / 512
    frames = np.random.default_rng(0).normal(size=(320, 2))
    model = neurospec.loads('inputs.u.shape = [2]\nnodes.n.equations = "dx/dt = u\\nout = x(t - 0.5625)"')
    found = model.simulate(movie_of(frames, begins), "n", time="frames", compile=False, **options)
    assert_allclose(found["n"][0, 289:], frames.cumsum(axis=0)[:31] / 512, atol=1e-6)


def test_noise_has_its_moments_and_does_not_depend_on_the_blocks(monkeypatch):
    model = neurospec.loads("""
        inputs.u.shape = [2]
        nodes.photons.equations = "out = poisson(u)"
        nodes.n.equations = "dx/dt = u - x + u*white_noise()"
    """)
    movie, kept = movie_of([[1, 1], [3, 3]], [0, 0.5]), [0.2, 0.4, 1]
    found = model.simulate(movie, time=kept, trials=2000, compile=False)
    x, photons = found.arrays["n"][0, :, -1], found.arrays["photons"][0]
    variance = (np.exp(-1) - np.exp(-2)) / 2 + 9 * (1 - np.exp(-1)) / 2
    assert x.mean() == pytest.approx(low_passed([[1], [3]], [0, 0.5], [1], 1).item(), abs=4 * np.sqrt(variance / 4000))
    assert x.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / 4000))
    assert_array_equal(photons[:, 0], photons[:, 1])
    assert_allclose(photons.mean(axis=(0, 2)), [1, 1, 3], atol=4 * np.sqrt(3 / 4000))
    assert abs(np.corrcoef(photons[:, 1].ravel(), photons[:, 2].ravel())[0, 1]) < 4 / np.sqrt(4000)
    monkeypatch.setattr(movie_run, "BLOCK_VALUES", 1)
    few = model.simulate(movie, time=kept, trials=3, compile=False)
    for name in ("n", "photons"):
        assert_allclose(few[name], found[name][:, :3], rtol=1e-5)


def test_divergence_is_named():
    model = neurospec.loads('inputs.u.shape = [2]\nnodes.n.equations = "dx/dt = u + x*x"')
    with pytest.raises(DivergenceError):
        model.simulate(movie_of([[0, 0], [1, 1]], [0, 1]), time=9, compile=False)


@pytest.mark.parametrize(
    "movie",
    [
        movie_of(np.eye(2), [0, 300]),
        movie_of(np.eye(2), [0, 0.1 + 0.2], units="s"),
        movie_of(np.eye(2), np.float32([0, 0.3]), units="seconds"),
        movie_of(np.eye(2), np.array([0, 300], "timedelta64[ms]")),
        movie_of(np.eye(2), np.datetime64("2020-01-01") + np.array([0, 300], "timedelta64[ms]")),
        movie_of(np.eye(2), [0, 300]).swap_dims(time="frame").transpose(),
    ],
)
def test_times_are_converted_to_the_specs_unit(movie):
    model = neurospec.loads(LOW_PASS, {"time_unit": "ms", "n.tau": 100})
    found = model.simulate(movie, time=[300, 400], compile=False)
    assert_allclose(found["n"][0], low_passed(np.eye(2), [0, 300], [300, 400], 100), atol=1e-6)
    assert_array_equal(found["u"][0, 0], [0, 1])
    assert found["n"].time.units == "ms"


@pytest.mark.parametrize(
    ("movie", "words"),
    [
        (movie_of(np.eye(2), [0, 1], units="s"), "does not say in what unit"),
        (movie_of(np.eye(2), [0, 1], units="frames"), "is not known"),
        (movie_of(np.eye(2), [1, 2]), "starts at 0"),
        (movie_of(np.eye(2), [0, 0]), "increase"),
        (movie_of(np.eye(2), [0, 1]).drop_vars("time"), "does not say when"),
        (movie_of([[0, 1], [np.nan, 1]], [0, 1]), "not finite"),
        (movie_of(np.eye(3), [0, 1, 2]), "needs an array of shape"),
        (np.eye(2), "no frames"),
    ],
)
def test_a_movie_that_cannot_be_placed_in_time_is_refused(movie, words):
    with pytest.raises(InputError, match=words):
        MODEL.simulate(movie, time="frames", compile=False)


def test_a_pattern_goes_on_unless_it_has_a_duration():
    model = neurospec.loads(PICTURE)
    found = model.simulate(model.stimuli("grating:frequency=0,flicker=2,frame_rate=10"), time=1500, compile=False)
    light = 0.5 + 0.25 * np.cos(2 * np.pi * 2 * np.arange(16) / 10)
    assert_allclose(found.times, 100 * np.arange(16))
    assert_allclose(found["u"][0, :, 0, 0], light, atol=1e-6)
    assert_allclose(found["n"][0, :, 0, :1], low_passed(light[:, None], found.times, found.times, 30), atol=1e-6)
    with pytest.raises(InputError, match="ends at 1 s"):
        model.simulate(model.stimuli("grating:flicker=2,duration=1"), time=1500)


def test_a_time_course_drives_a_model_with_another_unit(tmp_path):
    first = neurospec.loads(LOW_PASS, {"time_unit": "s"})
    course = first.simulate([[1, 2]], "n", time=np.arange(5) / 4, compile=False)
    neurospec.save_result(course, tmp_path / "first.nc")
    second = neurospec.loads('time_unit = "ms"\ninputs.n.shape = [2]\nnodes.sum.equations = "dx/dt = n"')
    (tmp_path / "second.toml").write_text(second.to_toml())
    assert (
        neurospec_says("simulate", tmp_path / "second.toml", tmp_path / "first.nc", "--out", tmp_path / "b.nc")[0] == 0
    )
    results = [neurospec.open_result(tmp_path / "b.nc")]
    for stimuli in (course, course["n"], neurospec.open_result(tmp_path / "first.nc")):
        results.append(second.simulate(stimuli, time="frames", compile=False))
    for result in results:
        assert_allclose(result["sum"][0, -1], 250 * course.arrays["n"][0, :-1].sum(axis=0), rtol=1e-6)
    assert "first.nc" in results[0].attrs["files"]


def test_the_retina_is_its_kernels_and_its_equation():
    """Clark et al. state the model with kernels, which the spec has as chains of filters."""
    begins, levels, kept = np.array([0, 100, 900]), np.array([0.02, 1, 0.1]), np.arange(0, 1500, 50)
    frames = xarray.DataArray(levels[:, None, None] * np.ones((4, 4)), {"time": begins}, ("time", "row", "column"))
    found = neurospec.load("adapting_retina").simulate(frames, "cones", time=kept, compile=False)["cones"][0, :, 0, 0]
    light = 50 * levels

    def filtered(time, tau, n):
        return light[0] + stats.gamma.cdf(time - begins[1:], n + 1, scale=tau) @ np.diff(light)

    def drift(time, r):
        y = filtered(time, 50, 2)
        return (y - (1 + 0.2 * (y + filtered(time, 60, 3)) / 2) * r) / 30

    expected = integrate.solve_ivp(drift, (0, kept[-1]), [1 / 1.2], t_eval=kept, rtol=1e-7, max_step=20).y[0]
    assert_allclose(found, expected, rtol=1e-4)
    assert found.max() > 1.1 * 50 / 11  # it overshoots the level to which it adapts


def test_the_command_streams_stretches_of_time_to_a_file_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.toml").write_text(PICTURE)
    np.save("stack.npy", np.random.default_rng(0).random((7, 9, 9)))
    model = neurospec.load("m.toml")
    whole = model.simulate(model.stimuli("stack.npy", 5, frame_rate=20), time="frames", trials=2, compile=False)
    monkeypatch.setattr(movie_run, "BLOCK_VALUES", 800)
    arguments = ("simulate", "m.toml", "stack.npy", "--frame-rate", 20, "--patches", 5, "--trials", 2, "--json")
    summary = json.loads(neurospec_says(*arguments, "--out", "a.nc", "--plot", "a.gif")[1])
    saved = neurospec.open_result("a.nc")
    xarray.testing.assert_allclose(saved["n"], whole["n"])
    assert_array_equal(saved.reports["n"]["steps"], whole.reports["n"]["steps"])
    assert summary["nodes"]["n"]["shape"] == [5, 2, 7, 4, 4]
    assert summary["nodes"]["n"]["sd"] == pytest.approx(whole.arrays["n"].std(), rel=1e-5)
    assert summary["convergence"]["n"]["mean_steps"] == whole.reports["n"]["steps"].mean()
    with Image.open("a.gif") as animation:
        assert (animation.n_frames, animation.info["duration"]) == (7, 50)


def test_memory_does_not_grow_with_the_length(monkeypatch):
    monkeypatch.setattr(movie_run, "BLOCK_VALUES", 2**18)
    model = neurospec.loads(PICTURE.replace("[4, 4]", "[128, 128]").replace("30", "3000"))

    def peak(seconds):
        run = model.stream(
            model.stimuli(f"grating:drift=2,frame_rate=20,duration={seconds}"), time="frames", compile=False
        )
        tracemalloc.start()
        assert sum(len(block.times) for block in run) == 20 * seconds
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    monkeypatch.setattr("neurospec_numpy.KEPT_BYTES", 0)
    peak(0.5)
    assert peak(2) < 1.2 * peak(0.5)


def test_what_needs_stills_refuses_a_movie():
    model = neurospec.loads(PICTURE)
    movie = model.stimuli("white_noise:refresh=10")
    course = model.simulate(movie, time=20, compile=False)
    for use in (
        lambda: model.simulate(movie),
        lambda: model.simulate(course),
        lambda: model.log_det("n", movie),
        lambda: model.stability("n", movie),
        lambda: neurospec.lab.thresholds(model, ["gabor:drift=4"]),
        lambda: in_time(model, movie, "n", 100),
    ):
        with pytest.raises(InputError, match="is a movie"):
            use()
    for command in (["jacobian"], ["info", "tc"], ["calibrate"]):
        code, output = neurospec_says(
            *command, "three_pixel", "grating:drift=2", *["--node", "dn"] * ("jacobian" in command)
        )
        assert code == 1 and "is a movie" in output


def test_a_backend_with_a_solver_of_its_own_is_not_passed_over():
    class Own(Backend):
        def time_course(self, *arguments):
            raise AssertionError

    with pytest.raises(InputError, match="cannot take a movie"):
        MODEL.simulate(movie_of(np.eye(2), [0, 1]), time=2, backend=Own())
