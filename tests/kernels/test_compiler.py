"""Kernels against NumPy, which runs the same functions."""

import os

import numpy as np
import pytest
import scipy.fft
import scipy.special
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from neurospec_numpy.native import machine
from neurospec_numpy.native.control import TraceableArrays
from neurospec_numpy.native.program import CannotCompileError

ARRAYS = TraceableArrays(np.float64)
ODD = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    -2.0,
    3.0,
    -3.0,
    0.5,
    -0.5,
    1e-40,
    1e30,
    -1e30,
    88.0,
    91.0,
    -103.0,
    700.0,
    np.inf,
    -np.inf,
    np.nan,
]
FUNCTIONS = [
    np.exp,
    np.expm1,
    np.tanh,
    np.log,
    np.log2,
    np.log10,
    np.log1p,
    np.sin,
    np.cos,
    np.arctan,
    np.sign,
    np.sqrt,
]


@pytest.fixture(params=[True, False], ids=["with fma", "without fma"])
def each_processor(request, monkeypatch):
    monkeypatch.setattr(machine, "has_fma", lambda: request.param)


def assert_close(found, exact, dtype, units):
    with np.errstate(over="ignore"):
        exact = exact.astype(dtype)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(found, exact, rtol=units * limits.eps, atol=2 * limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("each_processor")
def test_functions_are_right_to_a_few_units_in_the_last_place(compiled, dtype):
    rng = np.random.default_rng(0)
    x = np.r_[ODD, rng.normal(size=4000) * 10 ** rng.uniform(-12, 5, 4000), rng.uniform(-3, 3, 2000)].astype(dtype)[
        None
    ]
    functions = [*FUNCTIONS, scipy.special.erf, scipy.special.exprel]
    results = compiled(lambda x: [function(x) for function in functions], x, dtype=dtype)
    for function, found in zip(functions, results, strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(float))
        if function in (np.sin, np.cos):
            exact[abs(x) > 1e15] = np.nan
        assert_close(found, exact, dtype, 4)
        assert (np.signbit(found) == np.signbit(exact))[(x == 0) & (exact == 0)].all()


def test_a_kernel_leaves_a_huge_angle_to_numpy(one_node):
    angles = np.array([[1, 1e20, -1e30]])
    found = one_node("out = sin(u)").simulate(angles, compile=True, precision="double").arrays["n"]
    np.testing.assert_allclose(found, np.sin(angles), rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("each_processor")
def test_powers_and_extremes_agree_with_numpy_at_every_odd_pair(compiled, dtype):
    rng = np.random.default_rng(1)
    x, y = (grid.ravel() for grid in np.meshgrid(ODD, ODD))
    kept = ~(np.isinf(x) & (x < 0) & (y != np.rint(y)))  # C makes a fractional power of -∞ positive
    x, y = np.r_[x[kept], 10 ** rng.uniform(-30, 30, 3000)], np.r_[y[kept], rng.uniform(-3, 3, 3000)]
    x, y = x.astype(dtype)[None], y.astype(dtype)[None]
    functions = [np.power, np.maximum, np.minimum, np.fmax, np.fmin, lambda x, y: abs(x) ** dtype(0.6)]
    functions.append(lambda x, y: 1 / (0 * y) ** dtype(0.6))
    results = compiled(lambda x, y: [function(x, y) for function in functions], x, y, dtype=dtype)
    for function, found in zip(functions, results, strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(float), y.astype(float))
        is_mild = ~(abs(y) > 3)
        assert_close(found[is_mild], exact[is_mild], dtype, 4)
        assert_close(found, exact, dtype, 400)


MATRIX = np.random.default_rng(2).normal(size=(5, 5)) / 3
MOVES = [
    lambda a, b: np.tanh(a * b),
    lambda a, b: (a - b) / 2,
    lambda a, b: a,
    lambda a, b: b.swapaxes(1, 2),
    lambda a, b: a[:, ::-1] + b[:, :1],
    lambda a, b: MATRIX @ a,
    lambda a, b: b.swapaxes(1, 2) @ MATRIX,
    lambda a, b: a / (1 + abs(b).max(axis=(1, 2), keepdims=True)),
    lambda a, b: a - b.mean(axis=1, keepdims=True) + a.min(axis=2, keepdims=True),
    lambda a, b: np.concatenate([a[:, :2], MATRIX[:3] @ b], axis=1),
    lambda a, b: np.concatenate([a, b], axis=1)[:, 5:] - np.concatenate([a, b], axis=2)[:, :, 2:7] / 2,
    lambda a, b: np.where(a > b, a, b[:, [4, 0, 3, 1, 1]]),
    lambda a, b: np.pad(a[:, 1:, 2:], [(0, 0), (1, 0), (1, 1)], "reflect"),
    lambda a, b: np.sin(a @ b),
]
steps = st.lists(st.tuples(st.integers(0, len(MOVES) - 1), *[st.integers(0, 3)] * 3), min_size=1, max_size=8)


def performed(moves, values):
    values = list(values)
    for move, first, second, target in moves:
        values[target] = MOVES[move](values[first], values[second])
    return values


@settings(max_examples=60, phases=[Phase.generate])  # shrinking would compile thousands of kernels
@given(steps, steps, steps, steps, st.lists(st.integers(0, 3), min_size=4, max_size=4), st.booleans())
def test_random_programs_with_loops_and_branches(compiled, before, outer, inner, branch, order, shifts):
    def program(*fields):
        def inner_turn(carried):
            return [carried[0] + 1, *performed(inner, carried[1:])]

        def turn(carried):
            count, *values = carried
            _, *values = ARRAYS.loop(lambda now: now[0] < 2, inner_turn, [0, *performed(outer, values)])
            values = ARRAYS.when(count == 1, lambda: performed(branch, values), values)
            return [count + 1, *([values[0], *carried[1:4]][k] if shifts else values[k] for k in order)]

        first = performed(before, fields)
        return [first[0], *ARRAYS.loop(lambda carried: carried[0] < 3, turn, [0, *first])[1:]]

    fields = np.random.default_rng(3).normal(size=(4, 6, 5, 5))
    for found, exact in zip(compiled(program, *fields, dtype=np.float64), program(*fields), strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-7, atol=1e-7 * abs(exact).max() + 1e-12)


@given(st.integers(1, 23), st.integers(1, 19), st.integers(1, 14), st.sampled_from([np.float32, np.float64]))
def test_products_of_any_shape_with_zeros_at_the_ends(compiled, rows, depth, columns, dtype):
    rng = np.random.default_rng(4)
    matrix = np.triu(np.tril(rng.normal(size=(rows, depth)), 3), -4).astype(dtype)
    values = rng.normal(size=(11, depth, columns)).astype(dtype)
    np.testing.assert_allclose(compiled(lambda v: matrix @ v, values, threads=2), matrix @ values, atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 6), (7, 9), (1, 4)])
def test_transforms_equal_scipys(compiled, shape):
    images = np.random.default_rng(5).normal(size=(3, 2, *shape))
    gain = scipy.fft.rfft2(images[0, 0])

    def filtered(x):
        fft = ARRAYS.fft
        return [fft.irfft2(fft.rfft2(x) * gain, s=shape), fft.dctn(x, axes=(2, 3)), fft.idctn(x, axes=(2, 3))]

    np.testing.assert_allclose(compiled(filtered, images, dtype=np.float64), filtered(images), atol=1e-11)


def test_an_inverse_pivots_in_each_lane(compiled):
    matrices = np.random.default_rng(6).normal(size=(9, 5, 5)) * (1 - np.eye(5))
    np.testing.assert_allclose(compiled(ARRAYS.inverse, matrices, dtype=np.float64), np.linalg.inv(matrices), atol=1e-9)


def test_a_long_sum_keeps_its_digits_and_a_maximum_its_nan(compiled):
    values = np.full((2, 100_000), 0.1, np.float32)
    values[1, 5] = np.nan
    total, most = compiled(lambda v: [v.sum(axis=1), v.max(axis=1)], values)
    assert total[0] == pytest.approx(1e4, rel=2e-7) and np.isnan(most[1]) and most[0] == values[0, 0]


def doubled_in_place(x):
    np.multiply(x, 2, out=x)
    return x


def once(step, start):
    return ARRAYS.loop(lambda now: now[0] < 1, lambda now: [now[0] + 1, step(now[1])], [0, start])[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        np.sort,
        np.asarray,
        np.sinh,
        doubled_in_place,
        lambda x: np.add(x, x, dtype=np.float32),
        lambda x: np.pad(x, [(0, 0), (1, 1)], constant_values=1),
        lambda x: x.flags.c_contiguous,
        lambda x: x.astype(np.float16),
        lambda x: x.T,
        lambda x: once(lambda part: part + x, x[:, :1]),
        lambda x: once(lambda whole: whole + 0.5, x.astype(int)),
        lambda x: ARRAYS.when(x.any(), lambda: x, x.astype(np.float32)),
    ],
)
def test_what_a_kernel_cannot_do_is_left_to_the_interpreter(compiled, function):
    with pytest.raises(CannotCompileError):
        compiled(function, np.ones((2, 3)))


def test_a_kernel_reads_no_array_that_it_would_misread(compiled):
    with pytest.raises(CannotCompileError):
        compiled(np.sqrt, np.ones((2, 3), np.dtype(float).newbyteorder()))
    with pytest.raises(ValueError, match="1 sample, or all 9"):
        compiled(np.add, np.ones((2, 3)), np.ones((9, 3)))


def test_a_table_that_was_joined_changes_and_its_pieces_do_not(compiled):
    def function(x):
        def turn(now):
            return [now[0] + 1, ARRAYS.put(now[1], (np.arange(len(x)), now[0] + 0 * (x[:, 0, 0] > 0)), x[:, 4])]

        piece = MATRIX @ x
        _, table = ARRAYS.loop(lambda now: now[0] < 7, turn, [0, np.concatenate([piece, 2 * x], axis=1)])
        return [piece, table[:, 5:]]

    x = np.random.default_rng(8).normal(size=(3, 5, 5))
    np.testing.assert_allclose(compiled(function, x, dtype=np.float64), function(x), atol=1e-12)


def test_an_augmented_assignment_makes_a_new_array(compiled):
    def grown(x):
        x += 1
        x *= x
        return x

    assert compiled(grown, np.full((1, 1), 2.0)) == 9


def test_constants_keep_their_signs_and_can_enter_a_product(compiled):
    def function(x):
        return [x / np.array([0.0, -0.0]), np.concatenate([x[:, :0], MATRIX[:1]], axis=1) @ MATRIX]

    poles, product = compiled(function, np.ones((3, 2)), dtype=np.float64)
    assert poles.tolist() == [[np.inf, -np.inf]] * 3
    np.testing.assert_allclose(product, np.tile(MATRIX[:1] @ MATRIX, (3, 1)))


def test_machine_code_is_kept_on_disk_for_any_constants_and_damage_is_harmless(compiled, tmp_path, monkeypatch):
    made, make = [], machine._machine_code
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path)
    monkeypatch.setattr(machine, "_machine_code", lambda text: made.append(text) or make(text))

    def times(factor):
        machine.compiled.cache_clear()
        return compiled(lambda x: factor * x, np.ones((1, 1), np.float32)).item()

    assert (times(2.0), times(3.0), len(made)) == (2, 3, 1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    assert (times(4.0), len(made)) == (4, 2)


def test_a_filter_of_another_width_needs_no_other_machine_code(compiled):
    values = np.random.default_rng(7).normal(size=(3, 12, 12))
    machine.compiled.cache_clear()
    for reach in (1, 3, 11):
        band = np.triu(np.tril(values[0], reach), -reach)

        def filtered(x, band=band):
            return 2 * (band @ x @ band.T)

        np.testing.assert_allclose(compiled(filtered, values, dtype=np.float64), filtered(values), atol=1e-12)
    assert machine.compiled.cache_info().misses == 1


def test_the_cache_keeps_the_kernels_that_were_used_last(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path)
    monkeypatch.setattr(machine, "MOST_FILES", 2)
    (tmp_path / "scene_folders").touch()

    def files_after(function):
        for path in tmp_path.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        machine.compiled.cache_clear()
        compiled(function, np.ones((1, 1)))
        return set(tmp_path.iterdir())

    first, both = files_after(np.sqrt), files_after(np.floor)
    assert files_after(np.sqrt) == both
    last = files_after(np.ceil)
    assert len(last) == 3 and last & both == first


def test_a_cache_that_cannot_be_written_is_done_without(compiled, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "file" / "cache")
    machine.compiled.cache_clear()
    assert compiled(np.sqrt, np.full((1, 1), 4.0)) == 2
