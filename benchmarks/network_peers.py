"""`wilson_cowan_network` in neurolib, PyRates and Brian 2. `networks.py` runs this file, in their environment.

Each tool is a function of a job, which does all the compiling and returns `run(seed)`. That simulates one core's share
of the trials, and gives E at each whole millisecond after the start, as (trial, time, region).
"""

import importlib.metadata
import json
import multiprocessing
import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np

PATIENCE = 3  # seconds, after which no other round starts
PYRATES_UNITS = 320  # in one call of its vector field: more trials share Python's overhead, but the matrix is dense


def neurolib(job):
    """Its built-in model, which has Euler's method, double precision and one trial at a time."""
    from neurolib.models.wc import WCModel

    p, regions = job.parameters, len(job.weights)
    model = WCModel(Cmat=job.weights, Dmat=np.full_like(job.weights, p["delay"]))
    model.params.update(
        dt=1 / job.steps_per_ms, duration=1, signalV=1, K_gl=p["coupling"], exc_ext=p["P"], sigma_ou=p["sigma"],
        exc_init=np.zeros((regions, 1)), inh_init=np.zeros((regions, 1)),
    )  # fmt: skip
    model.run()
    model.params["duration"] = job.duration

    def trial(seed):
        model.params.update(seed=seed, exc_ou=np.zeros(regions), inh_ou=np.zeros(regions))
        model.run()
        return model.exc[:, job.steps_per_ms - 1 :: job.steps_per_ms].T.copy()

    return lambda seed: np.stack([trial(seed * job.share + number) for number in range(job.share)])


def pyrates(job, method):
    """It has no solver for white noise, so its generated vector field and its history go into a loop of our own."""
    from pyrates import CircuitTemplate, NodeTemplate, OperatorTemplate
    from pyrates.backend.base.base_backend import DDEHistory
    from pyrates.frontend.template.population import Connectivity, PopulationTemplate

    p, regions, step = job.parameters, len(job.weights), 1 / job.steps_per_ms
    together = max(k for k in range(1, PYRATES_UNITS // regions + 1) if job.share % k == 0)
    size = together * regions
    equations = [
        "sent = past(exc, {delay})",
        "exc' = (-exc + (1 - exc)*sigmoid({slope}*({w_ee}*exc - {w_ei}*inh + received + {P} - {threshold})) + noise_e)"
        "/{tau_e}",
        "inh' = (-inh + (1 - inh)*sigmoid({slope}*({w_ie}*exc - {w_ii}*inh - {threshold})) + noise_i)/{tau_i}",
        "noise_e' = -noise_e/{tau_noise}",
        "noise_i' = -noise_i/{tau_noise}",
    ]
    variables = dict.fromkeys(["inh", "noise_e", "noise_i", "sent"], "variable(0.0)")
    variables |= {"exc": "output(0.0)", "received": "input(0.0)"}
    operator = OperatorTemplate("wc", equations=[line.format(**p) for line in equations], variables=variables)
    population = PopulationTemplate("all", NodeTemplate("region", operators=[operator]), size)
    weights = p["coupling"] * np.kron(np.eye(together), job.weights)
    links = Connectivity("all/wc/sent", "all/wc/received", weights)
    circuit = CircuitTemplate("network", populations={"all": population}, connections=[links])
    field, (_, start, _, *constants), _, places = circuit.get_run_func("field", step, solver="scipy", verbose=False)
    exc, *noises = (slice(*places[f"all/wc/{name}"]) for name in ("exc", "noise_e", "noise_i"))

    def trials(rng):
        state, history, kept = start.copy(), DDEHistory(start), []
        for count in range(1, job.duration * job.steps_per_ms + 1):
            drift = field((count - 1) * step, state, history, *constants).copy()
            for noise in noises:
                state[noise] += p["sigma"] * step**0.5 * rng.standard_normal(size, state.dtype)
            if method == "heun":
                drift = (drift + field(count * step, state + step * drift, history, *constants)) / 2
            state += step * drift
            history.update(count * step, state)
            if count % job.steps_per_ms == 0:
                kept.append(state[exc].reshape(together, regions).copy())
        return np.stack(kept, axis=1)

    return lambda seed: np.concatenate([trials(np.random.default_rng([seed, k])) for k in range(job.share // together)])


# Brian has no delay for a continuous variable, so a function of the user's keeps the past. It returns the value `lag`
# steps ago, moved by the share `ahead` of a step towards the present.
BRIAN_DELAY = """
static float past[{lag} + 1][{size}];
inline float delayed(float value, int unit, int64_t count) {{
    past[count % ({lag} + 1)][unit] = value;
    float earlier = past[(count + 1) % ({lag} + 1)][unit], later = past[(count + 2) % ({lag} + 1)][unit];
    return earlier + {ahead}f * (later - earlier);
}}
"""
BRIAN_EQUATIONS = """
drive = w_ee*exc - w_ei*inh + received + P : 1
dexc/dt = (-exc + (1 - exc)/(1 + exp(-slope*(drive - threshold))) + noise_e)/(tau_e*ms) : 1
dinh/dt = (-inh + (1 - inh)/(1 + exp(-slope*(w_ie*exc - w_ii*inh - threshold))) + noise_i)/(tau_i*ms) : 1
sent : 1
received : 1
"""


def brian(job, method):
    """One standalone C++ program in single precision, with every trial of the share in one group.

    Its methods for noise are of first order in the drift. So with "rk2" the noise is updated exactly, outside the
    equations, and it and the delayed input are held over each step at their values for its middle.
    """
    import brian2 as b

    p, regions, step = job.parameters, len(job.weights), 1 / job.steps_per_ms
    b.prefs.core.default_float_dtype = np.float32
    np.seterr(over="ignore")  # its check for huge values compares with one that single precision cannot hold
    b.set_device("cpp_standalone", build_on_run=False)
    b.defaultclock.dt = step * b.ms
    size, lag = job.share * regions, round(p["delay"] * job.steps_per_ms)

    @b.implementation("cpp", BRIAN_DELAY.format(lag=lag, size=size, ahead=0.5 if method == "rk2" else 0.0))
    @b.check_units(value=1, unit=1, count=1, result=1)
    def delayed(value, unit, count):
        raise NotImplementedError("This function exists only in C++.")

    decay = np.exp(-step / p["tau_noise"])
    kick = p["sigma"] * np.sqrt(p["tau_noise"] / 2 * (1 - decay**2))
    equations, updates = BRIAN_EQUATIONS, "sent = delayed(exc, i, t_in_timesteps)\n"
    for noise in ("noise_e", "noise_i"):
        if method == "rk2":
            equations += f"{noise} : 1\n"
            updates += f"{noise} = decay*{noise} + kick*randn()\n"
        else:
            equations += f"d{noise}/dt = -{noise}/(tau_noise*ms) + sigma*xi_{noise}/sqrt(ms) : 1\n"
    names = p | {"delayed": delayed, "decay": decay, "kick": kick}
    group = b.NeuronGroup(size, equations, method=method, namespace=names)
    group.run_regularly(updates)
    links = b.Synapses(group, group, "w : 1 (constant)\nreceived_post = w*sent_pre : 1 (summed)")
    senders, receivers = np.nonzero(job.weights.T)  # in order of sender, so that successive sums are independent
    firsts = regions * np.arange(job.share)[:, None]
    links.connect(i=(firsts + senders).ravel(), j=(firsts + receivers).ravel())
    links.w = np.tile(p["coupling"] * job.weights[receivers, senders], job.share)
    monitor = b.StateMonitor(group, "exc", record=True, dt=b.ms)
    b.Network(group, links, monitor).run((job.duration + step) * b.ms, namespace={})
    b.device.build(directory="brian", run=False, with_output=False)

    def run(seed):  # the program seeds itself
        b.device.run(directory="brian", results_directory=f"results_{seed}", with_output=False)
        return monitor.exc_[:, 1:].reshape(job.share, regions, -1).transpose(0, 2, 1)

    return run


TOOLS = {
    "neurolib, Euler": neurolib,
    "PyRates, Euler": partial(pyrates, method="euler"),
    "PyRates, Heun": partial(pyrates, method="heun"),
    "Brian 2, Euler": partial(brian, method="euler"),
    "Brian 2, midpoint": partial(brian, method="rk2"),
}


def timed_rounds(run, rounds):
    """The least time of `run(turn)`, and the trials of every round. A slow tool gets fewer rounds."""
    times, results = [], []
    while len(times) < rounds and sum(times) < PATIENCE:
        start = time.perf_counter()
        results += run(len(times))
        times.append(time.perf_counter() - start)
    return min(times), np.concatenate(results)


def run_share(seed):
    return prepared(seed)


def run_shares(turn):
    return pool.map(run_share, range(turn * job.cores, (turn + 1) * job.cores), chunksize=1)


if __name__ == "__main__":
    job = SimpleNamespace(**json.load(sys.stdin))
    job.weights = np.array(job.weights)
    prepared = TOOLS[job.tool](job)
    with multiprocessing.get_context("fork").Pool(job.cores) as pool:  # a fork inherits what has been compiled
        seconds, excitation = timed_rounds(run_shares, job.rounds)
    version = importlib.metadata.version(job.tool.split(",")[0].replace(" ", ""))
    np.savez("result.npz", seconds=seconds, excitation=excitation, version=version)
