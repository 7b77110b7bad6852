"""A spec's graph and numbers, ready to run at any size on any backend."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property, partial
from importlib.metadata import version
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from neurospec.compiler.numbers import Given, numbers_of
from neurospec.engine.backend import Backend, find_backend
from neurospec.engine.plan import Binder, Plan, locate
from neurospec.errors import InputError, suggestion
from neurospec.operators.spaces import Image, Space
from neurospec.provenance import FILES, remember_folders, with_files
from neurospec.simulation.feed import Feed, declared_space, from_arrays, from_stimuli
from neurospec.simulation.result import Result
from neurospec.simulation.run import Run
from neurospec.simulation.time_units import seconds_in
from neurospec.solvers.settings import Settings, shows_settings
from neurospec.spec.resolved import Spec
from neurospec.symbolic.graph import build_graph
from neurospec.symbolic.noise import noise_keys, without_silent_noise

if TYPE_CHECKING:
    from neurospec.simulation.frames import Frames
    from neurospec.stimuli import ReadOptions, Stimuli

DEFAULT_MOMENTS = 201
MAX_MOMENTS = 10**6


class Simulator:
    def __init__(self, spec: Spec, loaded: Mapping[str, Given] | None = None) -> None:
        """`loaded` holds matrices that were read earlier, whose files may since have changed or gone."""
        self.name, graph, self.numbers = spec.name, build_graph(spec), numbers_of(spec, loaded)
        self._noise_keys = set[str]().union(*map(noise_keys, graph.nodes.values()))
        zeros = {key for key in self._noise_keys if _is_zero(self.numbers.get(key))}
        nodes = {name: without_silent_noise(node, zeros) for name, node in graph.nodes.items()}
        silent = frozenset(
            key for name, node in graph.nodes.items() if node is not nodes[name] for key in zeros & node.keys
        )
        self.graph = replace(graph, nodes=nodes, silent_keys=silent)
        self._written, self._replaced = spec, dict[str, Any]()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {', '.join(self.graph.names)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("binder", "spec")}

    @cached_property
    def spec(self) -> Spec:
        """The resolved spec, with any replaced parameters written in."""
        return self._written.changed(self._replaced)

    @cached_property
    def binder(self) -> Binder:
        return Binder(self._written, self.graph, self.numbers)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """The value of each parameter that is not a formula, by keys such as "dn.gamma"."""
        return {key: given.values.copy() for key, given in self.numbers.items() if given.values is not None}

    def to_toml(self) -> str:
        """The whole model as the text of one spec, which needs no base, template or file of matrices.

        Example:
            >>> import neurospec
            >>> neurospec.loads(neurospec.load("three_pixel").to_toml()).parameters["dn.gamma"]
            array(0.7)
        """
        matrices = {key: given.values for key, given in self.numbers.items() if given.axis == "matrix"}
        return self.spec.changed(matrices).to_toml()

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        """Make a model with other values. This one does not change.

        Args:
            changes: new values by key, as in `load(set=...)`. Replacing numbers by numbers of the same shape is quick,
                since nothing has to be derived again.

        Example:
            >>> import neurospec
            >>> neurospec.load("three_pixel").with_parameters({"dn.gamma": 0.5}).parameters["dn.gamma"]
            array(0.5)
        """
        replaced: dict[str, Given] = {}
        for key, value in changes.items():
            old = self.numbers.get(key)
            new = np.array(value) if isinstance(value, int | float | list | tuple | np.generic | np.ndarray) else None
            is_numeric = new is not None and new.dtype.kind in "iuf" and np.isfinite(new).all()
            if old is None or old.values is None or new is None or not is_numeric or old.values.shape != new.shape:
                return type(self)(self.spec.changed(changes), self._loaded_apart_from(changes))
            replaced[key] = replace(old, values=new.astype(float))
            if key in self._noise_keys and _is_zero(old) != _is_zero(replaced[key]):  # noise goes on or off
                return type(self)(self.spec.changed(changes), self._loaded_apart_from(changes))
        model = copy.copy(self)
        model.numbers = self.numbers | replaced
        model._replaced = self._replaced | {key: given.values for key, given in replaced.items()}
        return model

    def _loaded_apart_from(self, changes: Iterable[str]) -> dict[str, Given]:
        """The matrices, except those of operators that `changes` names: naming a file again reads it again."""
        matrices = {key: given for key, given in self.numbers.items() if given.axis == "matrix"}
        named = {tuple(step for step in key.split(".") if step not in ("nodes", "operators"))[:2] for key in changes}
        return {key: given for key, given in matrices.items() if tuple(key.split(".")[:2]) not in named}

    def spaces(self, names: Iterable[str] | None = None, image: Image | None = None) -> dict[str, Space]:
        """The layout and the channels of each node, by name. This also checks that all the shapes fit.

        Args:
            names: the nodes and inputs to describe. By default, all of them.
            image: another size of image. By default, the spec's own.
        """
        given = {name: declared_space(declared) for name, declared in self._written.document.inputs.items()}
        if image is not None:
            given = {k: replace(v, layout=image) if isinstance(v.layout, Image) else v for k, v in given.items()}
        wanted = list(self.graph.names if names is None else names)
        nodes = self.graph.upstream(locate(self.graph, name)[0] for name in wanted)
        is_timed = any(not self.graph.nodes[name].can_settle for name in nodes if name not in given)
        backend = find_backend("numpy")
        plan = Plan(self.binder, given, wanted, backend, backend.arrays("single"), np.zeros(1) if is_timed else None)
        return {name: plan.spaces[name] for name in wanted}

    def stimuli(
        self,
        inputs: Any = (),
        count: int | None = None,
        seed: int = 0,
        *,
        sampling: str = "random",
        dequantise: bool = False,
        options: "ReadOptions | None" = None,
        shape: int | Sequence[int] | None = None,
        samples_per_degree: float | None = None,
        frame_rate: float | None = None,
    ) -> "Stimuli":
        """Cut patches of this model's shape from scenes, or draw synthetic patterns in that shape.

        Args:
            inputs: files, folders, scenes or named patterns such as "grating:contrast=0.5". By default, the bundled
                photographs.
            count: the number of random patches, in all. By default 256, or one of each image that has this shape.
            seed: fixes the places of the patches, and any random pattern.
            sampling: "random" patches, "tiles" that cover each scene, or "whole" images.
            dequantise: whether to spread each pixel over its quantisation step, as measures of information need.
            options: how to read the files, as a `neurospec.stimuli.ReadOptions`.
            shape: rows and columns, in place of the spec's.
            samples_per_degree: the sampling of patterns, in place of the spec's.
            frame_rate: frames a second, to play a folder or a stack as a movie.

        Returns:
            `Stimuli`, which are made only when they are needed. Videos and moving patterns give a `Movie`.

        Example:
            >>> import neurospec
            >>> neurospec.load("retina_v1_dn").stimuli("pink_noise", count=4)
            <Stimuli: 4 of 40×40>
        """
        from neurospec.stimuli import open_stimuli

        document = self._written.document
        shapes = [declared.shape for declared in document.inputs.values() if declared.shape]
        if not shapes:
            raise InputError(f"{self.name} has no input that an image could fill.")
        shape = tuple(shapes[0]) if shape is None else shape
        if samples_per_degree is None:
            samples_per_degree = document.samples_per_degree_or_default
        return open_stimuli(inputs, shape, count, seed, samples_per_degree, sampling, options, dequantise, frame_rate)

    def earliest(self, result: Result) -> Result:
        """A result as stimuli: without the fields that follow from its others, which must be worked out afresh."""
        held = [name for name in self.graph.names if name in result]
        first = [name for name in held if not set(self.graph.upstream([name])[:-1]) & set(held)]
        return result.only(first)

    def require_stills(self, stimuli: Any) -> None:
        """Refuse a movie. What pools a run's blocks needs this, since a movie's blocks are stretches of time."""
        from neurospec.simulation.frames import is_movie
        from neurospec.stimuli.movies import stills_needed

        if is_movie(self.earliest(stimuli) if isinstance(stimuli, Result) else stimuli):
            raise stills_needed("The input")

    def feed(self, stimuli: Any, keep: Sequence[str]) -> Feed:
        from neurospec.stimuli import Stimuli

        if isinstance(stimuli, Feed):
            return stimuli
        if isinstance(stimuli, Result):
            stimuli = stimuli.trials_as_samples()
            self.require_stills(stimuli)
            first = self.earliest(stimuli)
            feed = from_arrays(first.arrays, first.spaces.__getitem__)
            return replace(feed, origin=stimuli.origin, files=stimuli.files, earlier=stimuli.describe)
        owners = [locate(self.graph, name)[0] for name in keep]
        if isinstance(stimuli, Stimuli):
            return from_stimuli(stimuli, self._written.document, self.graph, owners)
        return from_arrays(self._by_name(stimuli, owners), self._usual_space)

    def _usual_space(self, name: str) -> Space:
        return self.spaces([name])[name]

    def _by_name(self, stimuli: Any, owners: Sequence[str]) -> Mapping[str, Any]:
        if not isinstance(stimuli, Mapping):
            needed = [name for name in self.graph.upstream(owners) if name in self.graph.inputs]
            if len(needed) != (stimuli is not None):
                takes = f"needs the inputs {', '.join(needed)}: pass an array, or a dict of arrays for several"
                raise InputError(f"{self.name} {takes if needed else 'takes no input'}.")
            stimuli = dict.fromkeys(needed, stimuli)
        for name in set(stimuli) - set(self.graph.names):
            raise InputError(f"There is no input or node {name!r}.{suggestion(name, self.graph.names)}")
        return stimuli

    def _movie_feed(self, stimuli: Any, keep: Sequence[str], time: Any) -> tuple[Feed, "Frames", float | None] | None:
        """The inputs that are still, those that move, and the run's unit of time. None if nothing moves."""
        from neurospec.simulation import frames

        owners, document = [locate(self.graph, name)[0] for name in keep], self._written.document
        stimuli = self.earliest(stimuli).trials_as_samples() if isinstance(stimuli, Result) else stimuli
        if not frames.is_movie(stimuli):
            return None
        given = {} if isinstance(stimuli, frames.Movie) else self._by_name(stimuli, owners)
        nodes = [self.graph.nodes[name] for name in self.graph.upstream(owners) if name in self.graph.nodes]
        has_time_constants = any(node.drifts or node.uses_time for node in nodes if node.name not in given)
        clock = frames.Clock(self.name, seconds_in(document.time_unit), has_time_constants)
        if isinstance(stimuli, frames.Movie):
            end = None if _is_each_frame(time) else float(np.max(moments_of(time)))  # type: ignore[arg-type]
            return *frames.from_movie(stimuli, document, self.graph, owners, clock, end), clock.unit
        usual = stimuli.spaces.__getitem__ if isinstance(stimuli, Result) else self._usual_space
        feed, moving = frames.from_timed_arrays(given, usual, clock)
        if isinstance(stimuli, Result):
            feed = replace(feed, origin=stimuli.origin, files=stimuli.files, earlier=stimuli.describe)
        return feed, moving, clock.unit

    @shows_settings
    def simulate(
        self,
        stimuli: Any = None,
        keep: str | Sequence[str] | None = None,
        *,
        backend: str | Backend = "numpy",
        precision: str | None = None,
        time: float | Sequence[float] | np.ndarray | str | None = None,
        seed: int = 0,
        trials: int | None = None,
        scheduler: Any = None,
        **settings: Any,
    ) -> Result:
        """Run the model, and hold the whole result in memory.

        Args:
            stimuli: what `stimuli` returns, an array with samples first, a dict of arrays by input or node, or an
                earlier result. An xarray with a `time` coordinate is a movie, in which each frame holds until the next.
            keep: the nodes to return, or `node.variable`. Only what these need is run. By default, every node.
            backend: "numpy", "scipy" or "jax".
            precision: "single" or "double". By default, the backend's own.
            time: a duration or a list of times, in the spec's unit, for a time course instead of steady states.
                A movie needs one, and can also be kept at its "frames".
            seed: fixes the draws of any noise.
            trials: how many times to run each sample, with other draws. The result then has a `trial` axis.
            scheduler: to run on Dask: "local", "local:4", an address, a scheduler file, a cluster or a client.
            method: an integrator, such as "adaptive" or "euler". By default, one is chosen to suit the equations.
            step: the fixed time step of "euler".
            tolerance: the residual at which a state is steady; for a time course, the accuracy of each step.
            threads: how many to use. By default, one for each core.
            compile: whether to turn the work into machine code. By default, that is done where it saves time.

        Example:
            >>> import neurospec
            >>> leaky = neurospec.loads("inputs.u.shape = [2]\\nnodes.n.equations = 'dout/dt = u - 2*out'")
            >>> leaky.simulate([[1, 3]]).arrays["n"].round(3)
            array([[0.5, 1.5]], dtype=float32)
        """
        settings |= {"backend": backend, "precision": precision, "time": time, "seed": seed, "trials": trials}
        return self.stream(stimuli, keep, scheduler=scheduler, **settings).result()

    @shows_settings
    def stream(
        self,
        stimuli: Any = None,
        keep: str | Sequence[str] | None = None,
        *,
        backend: str | Backend = "numpy",
        precision: str | None = None,
        time: float | Sequence[float] | np.ndarray | str | None = None,
        seed: int = 0,
        trials: int | None = None,
        scheduler: Any = None,
        **settings: Any,
    ) -> Run:
        """Run the model a block of samples at a time, so that memory does not grow with their number.

        The arguments are those of `simulate`.

        Returns:
            A run, which gives a `Result` for each block when you iterate over it.

        Example:
            >>> import neurospec
            >>> run = neurospec.load("three_pixel").stream([[0.2, 0.3, 0.5]] * 10, keep="wc")
            >>> sum(block.count for block in run)
            10
        """
        for name in settings.keys() - (known := {field.name for field in fields(Settings)}):
            known |= {"backend", "precision", "time", "seed", "trials"}
            raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        for name, number, least in (("seed", seed, 0), ("number of trials", 1 if trials is None else trials, 1)):
            if isinstance(number, bool) or not isinstance(number, Integral) or number < least:
                raise InputError(f"The {name} must be a whole number from {least} on, not {number!r}.")
        seed, trials = int(seed), trials and int(trials)
        solver, chosen = find_backend(backend), Settings(**settings)
        precision = precision or solver.precisions[0]
        for what, choice, offered in (
            ("precision", precision, solver.precisions),
            ("method", chosen.method, solver.methods),
        ):
            if choice is not None and choice not in offered:
                raise InputError(f"This backend has no {what} {choice!r}. Choose from: {', '.join(offered)}.")
        names = list(dict.fromkeys([keep] if isinstance(keep, str) else keep or ()))
        movie = None if time is None else self._movie_feed(stimuli, names or self._ends(), time)
        if movie is None:
            feed, frames = self.feed(stimuli, names or self._ends()), None
            unit, times = seconds_in(self._written.document.time_unit), moments_of(time)
        else:
            feed, frames, unit = movie
            times = moments_of(_movie_moments(frames.times, time))
        if not names:
            names = self.graph.upstream(self._ends(), feed.spaces)
            has_states = time is not None and frames is None  # a movie's result is large enough without them
            moving = [self.graph.nodes[name] for name in names if has_states and name not in feed.spaces]
            names += [f"{node.name}.{state}" for node in moving if len(node.states) > 1 for state in node.states]
        plan = Plan(
            self.binder, feed.spaces, names, solver, solver.arrays(precision), times, frames.names if frames else ()
        )
        used = {"backend": backend if isinstance(backend, str) else type(backend).__name__, "precision": precision}
        noise = {"seed": seed, "trials": trials} if any(stage.bound.noisy for stage in plan.stages) else {}
        describe = partial(self._describe, feed, used | asdict(chosen) | noise)
        if frames is not None:
            from neurospec.simulation.movie_run import MovieRun

            if scheduler is not None:
                raise InputError("A movie runs in this process, on threads, so it takes no scheduler.")
            return MovieRun(plan, feed, chosen, describe, seed, trials, frames, time_unit=unit)
        if scheduler is None:
            return Run(plan, feed, chosen, describe, seed, trials, time_unit=unit)
        from neurospec.simulation.cluster import ClusterRun

        return ClusterRun(plan, feed, chosen, describe, seed, trials, self, scheduler, time_unit=unit)

    def _ends(self) -> list[str]:
        return [name for name in self.graph.nodes if not self.graph.wiring.out_degree(name)]

    def _describe(self, feed: Feed, settings: dict[str, Any]) -> dict[str, Any]:
        remember_folders(feed.files)
        earlier, own = feed.earlier(), feed.provenance()
        stimuli = earlier.get("stimuli") or own
        inputs = with_files({"stimuli": stimuli}, (*feed.files, *self._written.files), earlier.get(FILES))
        made_with = {"seed": settings.get("seed", stimuli.get("seed")), "settings": settings, "versions": versions()}
        given = {} if own else {"given": list(feed.spaces)}  # as arrays, which no record can make again
        return {"model": self.name, "spec": self.to_toml()} | inputs | given | made_with


def _is_zero(given: Given | None) -> bool:
    return given is not None and given.values is not None and not given.values.any()


def versions() -> dict[str, str]:
    return {package: version(package) for package in ("neurospec", "numpy", "scipy", "sympy")}


def _is_each_frame(time: Any) -> bool:
    return isinstance(time, str) and time == "frames"


def _movie_moments(frame_times: np.ndarray, time: Any) -> Any:
    """A duration is kept at each frame before it, and at its end."""
    if _is_each_frame(time):
        return frame_times
    if np.ndim(time):
        return time
    end = np.max(moments_of(time))  # type: ignore[arg-type]
    return np.append(frame_times[(frame_times < end) & ~np.isclose(frame_times, end, 1e-9, 0)], end)


def moments_of(time: Any) -> np.ndarray | None:
    if time is None:
        return None
    if _is_each_frame(time):
        raise InputError("These stimuli are still, so they have no frames. Give a duration or a list of times.")
    times = np.array(time)
    times = times.astype(float) if times.dtype.kind in "iuf" else np.empty(0)
    if times.ndim == 0 and 0 < times < np.inf:
        return np.linspace(0, times, DEFAULT_MOMENTS)
    if (
        times.ndim != 1
        or not 0 < len(times) <= MAX_MOMENTS
        or not (0 <= times[0] <= times[-1] < np.inf and (np.diff(times) > 0).all())
    ):
        raise InputError(f"The time is a positive duration, or up to {MAX_MOMENTS:,} increasing times from 0 on.")
    return times
