"""On real worker processes, over loopback."""

import json
import logging
import os
import socket
import sys
import time

import numpy as np
import psutil
import pytest
import xarray
from PIL import Image
from typer.testing import CliRunner

import neurospec
from neurospec.analysis.sweep import sweep
from neurospec.cli.main import app
from neurospec.errors import DivergenceError, InputError
from neurospec.jobs import scheduler
from neurospec.jobs.fingerprints import software
from neurospec.simulation import run

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options) as local,
        distributed.Client(local, set_as_default=False) as connection,
    ):
        yield connection


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(run, "BLOCK_BYTES", 1)
    monkeypatch.setattr("neurospec_numpy.NumpyBackend.values_per_chunk", 30)


def kill_a_busy_worker(client):
    """Its nanny starts another. Returns the id of the process that is gone."""
    ids = client.run(os.getpid)
    busy = max(client.processing().items(), key=lambda pair: len(pair[1]))[0]
    worker = psutil.Process(ids[busy])
    assert worker in psutil.Process().children(recursive=True)
    worker.kill()
    return worker.pid


def test_a_sweep_with_a_worker_killed_half_way_equals_the_serial_one(client, leaky):
    def process(model, stimuli):
        time.sleep(0.05)  # so that the worker dies with work in hand
        return os.getpid()

    grid, stimuli = {"drive.gain": [1, 2], "loop.w": [*np.linspace(-1, 0, 11), 2]}, leaky.stimuli(count=50)
    measures, done, killed = ["mean", "steps", "log_det"], [], []

    def advance(count):
        done.append(count)
        if len(done) == 12:
            killed.append(kill_a_busy_worker(client))

    client.wait_for_workers(2)
    found = sweep(leaky, grid, [*measures, process], stimuli, scheduler=client, advance=advance)
    xarray.testing.assert_identical(found.drop_vars("process"), sweep(leaky, grid, measures, stimuli))
    assert len(killed) == 1 and len(done) == 24
    assert os.getpid() not in found["process"].values
    assert (found.status.sel({"loop.w": 2}) == "diverged").all()


def test_a_simulation_with_a_worker_killed_half_way_equals_the_serial_one(client, small_blocks):
    model = neurospec.load("three_pixel")
    stimuli, blocks = model.stimuli(count=205), []
    client.wait_for_workers(2)
    for block in model.stream(stimuli, ["dn", "wc"], scheduler=client):
        blocks.append(block)
        if len(blocks) == 10:
            kill_a_busy_worker(client)
    serial = model.simulate(stimuli, ["dn", "wc"])
    assert len(blocks) == 26  # of eight samples
    for name in serial:
        xarray.testing.assert_identical(xarray.concat([block[name] for block in blocks], "sample"), serial[name])
    assert blocks[-1].attrs == serial.attrs


def test_whole_results_time_courses_and_models_without_input(client, small_blocks, leaky):
    stimuli = np.random.default_rng(0).random((40, 2))
    spread, serial = (leaky.simulate(stimuli, time=[1, 2], scheduler=s) for s in (client, None))
    xarray.testing.assert_identical(spread["loop"], serial["loop"])
    xarray.testing.assert_identical(spread.convergence["loop"], serial.convergence["loop"])
    alone = neurospec.loads('nodes.n.equations = "dx/dt = 3 - x"')
    assert alone.simulate(scheduler=client.cluster)["n"].item() == pytest.approx(3, rel=1e-4)


def test_a_failure_names_its_sample_in_the_whole_run(client, small_blocks, leaky):
    stimuli = np.zeros((40, 2))
    stimuli[33] = 1
    with pytest.raises(DivergenceError, match="sample 33"):
        leaky.with_parameters({"loop.w": 2}).simulate(stimuli, scheduler=client)


def test_results_come_in_order_and_few_items_are_taken_ahead(client):
    taken = []
    items = (taken.append(number) or number for number in range(30))
    for number, square in enumerate(scheduler.spread(lambda n: time.sleep(0.1 * (n == 3)) or n * n, items, client)):
        assert square == number**2
        assert len(taken) <= number + 1 + 2 * scheduler.TASKS_A_THREAD
    assert number == 29


def test_workers_with_other_software_are_refused(client, leaky, monkeypatch):
    monkeypatch.setattr(scheduler, "software", lambda: software() + "later")
    with pytest.raises(InputError, match="another version"):
        leaky.simulate([1, 1], scheduler=client)


def test_workers_that_see_other_files_are_refused(client, leaky, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.zeros((4, 4), np.uint8)).save("scene.png")
    with pytest.raises(InputError, match="same image files"):
        sweep(leaky, {"loop.w": [0]}, "mean", leaky.stimuli("scene.png", 2), scheduler=client)


@pytest.mark.parametrize("how", ["address", "file", "local:1"])
def test_the_simulate_command_takes_a_scheduler(client, how, tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    scheduler = {"address": client.scheduler.address, "file": str(tmp_path / "scheduler.json")}.get(how, how)
    for name, more in (("serial", []), ("spread", ["--scheduler", scheduler])):
        line = ["simulate", "three_pixel", "white_noise", "--out", str(tmp_path / f"{name}.nc"), *more]
        assert CliRunner().invoke(app, line, catch_exceptions=False).exit_code == 0
    serial, spread = (neurospec.open_result(tmp_path / f"{name}.nc") for name in ("serial", "spread"))
    xarray.testing.assert_identical(spread["wc"], serial["wc"])
    assert client.submit(abs, -1).result() == 1  # the user's cluster is left running


def test_a_scheduler_that_does_not_answer_is_named(leaky):
    import dask

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach the Dask scheduler"):
            leaky.simulate([1, 1], scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_without_dask_the_message_names_the_extra(leaky, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="'dask' extra"):
        leaky.simulate([1, 1], scheduler="local")
