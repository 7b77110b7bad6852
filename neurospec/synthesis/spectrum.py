"""The two ends of the spectrum of JᵀJ, without the matrix."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurospec.memory import require_memory
from neurospec.synthesis.resuming import Rounds, State
from neurospec.synthesis.viewer import View, local_power

ROUND = 40  # iterations of LOBPCG
ARPACK_STEPS = 300  # it can be neither stopped nor resumed, so a search that needs more is left to LOBPCG
LANCZOS_BASIS = 20
PROBES = 16
ZERO = 1e-12  # beside the largest eigenvalue, a residual this small is rounding error
INDEPENDENT = 1e-10  # a direction with less than this share of the squared length is lost in rounding

Action = Callable[[np.ndarray], np.ndarray]


class Fisher:
    """JᵀJ at one image. Distortions are the columns of (pixel, vector)."""

    def __init__(self, view: View, chunk_size: int) -> None:
        self.view, self.chunk_size = view, chunk_size
        self.shape = view.shape
        self.size = int(np.prod(self.shape))

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return np.hstack([self._columns(self.view.backward(change)) for change in self._changes(columns)])

    def measured(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For unit vectors v, λ = ‖Jv‖², which keeps its digits however small it is, and ‖JᵀJv − λv‖."""
        changes = list(self._changes(columns))
        values = np.concatenate([np.square(_rows(change)).sum(axis=1) for change in changes])
        images = np.hstack([self._columns(self.view.backward(change)) for change in changes])
        return values, np.linalg.norm(images - values * columns, axis=0)

    def dense(self) -> np.ndarray:
        outputs = sum(response.size for response in self.view.responses.values())
        require_memory({"the Jacobian": 16 * self.size * outputs}, "Use the method 'krylov'.")
        transposed = np.vstack([_rows(change) for change in self._changes(np.eye(self.size))])
        return transposed @ transposed.T

    @cached_property
    def rough_inverse(self) -> Action:
        """The inverse, if sensitivity were a function of place times a function of spatial frequency and colour.

        Both are estimated from the gradients of random weightings of the response. Sensitivity may span twelve
        decades, and without this no search would reach its lower end.
        """
        from scipy.fft import dctn, idctn

        def inverse(power: np.ndarray) -> np.ndarray:
            return 1 / (power + ZERO * power.max())

        probes = self.view.random_gradients(PROBES, np.random.default_rng(0))
        # Across R, G and B, the cosine transform gives a luminance and two opponent channels.
        transform = {"axes": (1, 2, 3), "norm": "ortho"}
        by_place = np.sqrt(inverse(local_power(probes).mean(axis=0)))
        by_frequency = inverse(local_power(dctn(by_place * probes, **transform)))

        def act(columns: np.ndarray) -> np.ndarray:
            spectra = dctn(by_place * columns.T.reshape(-1, *self.shape), **transform)
            return self._columns(by_place * idctn(by_frequency * spectra, **transform))

        return act

    def _changes(self, columns: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
        images = columns.T.reshape(-1, 1, *self.shape)
        return map(self.view.forward, np.split(images, range(self.chunk_size, len(images), self.chunk_size)))

    def _columns(self, images: np.ndarray) -> np.ndarray:
        return images.reshape(-1, self.size).T


def _rows(changes: dict[str, np.ndarray]) -> np.ndarray:
    return np.hstack([change.reshape(len(change), -1) for change in changes.values()])


def allowed_residuals(values: np.ndarray, tolerance: float, largest: float) -> np.ndarray:
    return tolerance * values + ZERO * largest


@dataclass(frozen=True)
class Search:
    """For the top eigenvectors; or, given the `largest` eigenvalue, the bottom ones. A step is a product for each."""

    fisher: Fisher
    count: int
    tolerance: float
    rounds: Rounds
    largest: float | None = None

    def vectors(self) -> np.ndarray:
        size = 32 * (ROUND + 3) * self.count * self.fisher.size
        require_memory({"the search": size}, "Take a smaller image, or fewer distortions.")
        return self.rounds.run("most" if self.largest is None else "least", self._start, self._advance)["vectors"]

    def _start(self) -> State:
        rng = np.random.default_rng(self.rounds.seed)
        return {"vectors": rng.standard_normal((self.fisher.size, self.count)), "goal": np.finfo(float).tiny}

    def _advance(self, state: State) -> State:
        # Lanczos's method starts from one vector, so it would find a repeated eigenvalue only once.
        is_first_try = self.largest is None and self.count == 1 and not state["steps"]
        return self._by_arpack(state) if is_first_try else self._by_lobpcg(state)

    def _by_arpack(self, state: State) -> State:
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

        vectors, size, steps = state["vectors"], self.fisher.size, 0

        def act(column: np.ndarray) -> np.ndarray:
            nonlocal steps
            steps += 1
            self.rounds.on_step(1)
            return self.fisher(column.reshape(-1, 1))

        basis = min(LANCZOS_BASIS, size)
        restarts = max(1, min(ARPACK_STEPS, self.rounds.steps // 2) // (basis // 2))
        operator = LinearOperator((size, size), act, dtype=float)
        with suppress(ArpackError):
            vectors = eigsh(operator, 1, which="LA", v0=vectors[:, 0], ncv=basis, maxiter=restarts, tol=self.tolerance)[
                1
            ]
        return self._judged(vectors, max(steps, 1))

    def _by_lobpcg(self, state: State) -> State:
        from scipy.sparse.linalg import lobpcg

        tried, images = list[np.ndarray](), list[np.ndarray]()

        def act(columns: np.ndarray) -> np.ndarray:
            self.rounds.on_step(1)
            tried.append(columns.astype(float))
            images.append(self.fisher(tried[-1]))
            return images[-1].copy()

        is_top, most = self.largest is None, min(ROUND, self.rounds.steps - state["steps"])
        guide = None if is_top else self.fisher.rough_inverse
        with warnings.catch_warnings(action="ignore"):  # that it has not converged yet
            own = lobpcg(act, state["vectors"].copy(), M=guide, tol=state["goal"], maxiter=most, largest=is_top)[1]
        steps = state["steps"] + len(tried)
        if (found := self._judged(own, steps))["has_ended"]:
            return found
        # LOBPCG hands back its iterate of least residual, which may be its first. Rounds would then go nowhere.
        ritz = _ritz_vectors(np.hstack(tried), np.hstack(images), self.count, is_top)
        return self._judged(ritz, steps)

    def _judged(self, vectors: np.ndarray, steps: int) -> State:
        vectors = np.linalg.qr(vectors)[0]
        values, residuals = self.fisher.measured(vectors)
        allowed = allowed_residuals(values, self.tolerance, self.largest or values.max())
        has_ended = bool((residuals <= allowed).all())
        return {"vectors": vectors, "goal": allowed.min() / 2, "steps": steps, "has_ended": has_ended}


def _ritz_vectors(tried: np.ndarray, images: np.ndarray, count: int, is_top: bool) -> np.ndarray:
    """The best eigenvectors within the span of those `tried`, given what JᵀJ makes of each."""
    sizes, axes = np.linalg.eigh(tried.T @ tried)
    is_kept = sizes > INDEPENDENT * sizes.max()
    orthonormal = axes[:, is_kept] / np.sqrt(sizes[is_kept])
    projected = orthonormal.T @ (tried.T @ images) @ orthonormal
    ascending = np.linalg.eigh(projected + projected.T)[1]
    return tried @ (orthonormal @ (ascending[:, -count:] if is_top else ascending[:, :count]))
