"""Numeric Jacobians and log-determinants of a model's nodes."""

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.calculus.chain import Chain, Point
from neurospec.calculus.determinant import Estimator, LogDet
from neurospec.engine.plan import locate
from neurospec.errors import InputError, SingularError
from neurospec.memory import require_memory
from neurospec.simulation.simulator import Simulator

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

METHODS = {"auto": None, "exact": True, "matrix-free": False}
BY_SAMPLE = ("values", "standard_error", "interaction", "sign")


def dense_jacobian(model: Simulator, node: str, stimuli: Any, wrt: str | None) -> np.ndarray:
    chain = Chain(model, node, stimuli, wrt)
    require_room_for_matrices(chain)
    matrices = np.empty((len(chain), chain.image.size, chain.source.size))
    for point in chain:
        matrices[point.first : point.first + point.count] = point.jacobian.dense()
    return matrices


def require_room_for_matrices(chain: Chain) -> None:
    size = 8 * (len(chain) + 3) * chain.image.size * chain.source.size
    require_memory({"the Jacobians": size}, "Use fewer or smaller samples, or jacobian_operator.")


def jacobian_operator(model: Simulator, node: str, stimulus: Any, wrt: str | None) -> "LinearOperator":
    from scipy.sparse.linalg import LinearOperator

    chain = Chain(model, node, stimulus, wrt)
    if len(chain) != 1:
        raise InputError(f"A LinearOperator is the Jacobian at one stimulus, and {len(chain)} were given.")
    jacobian = next(iter(chain)).jacobian

    def on_columns(act: Any, shape: tuple[int, int]) -> Any:
        def multiply(columns: np.ndarray) -> np.ndarray:
            if np.iscomplexobj(columns):
                return multiply(columns.real) + 1j * multiply(columns.imag)
            vectors = np.asarray(columns, float).T.reshape(-1, 1, *shape)
            return act(vectors).reshape(len(vectors), -1).T

        return multiply

    forward, backward = on_columns(jacobian.apply, chain.source.shape), on_columns(jacobian.adjoint, chain.image.shape)
    shape = (chain.image.size, chain.source.size)
    return LinearOperator(shape, matvec=forward, rmatvec=backward, matmat=forward, rmatmat=backward, dtype=float)


def receptive_field(model: Simulator, node: str, unit: int, stimulus: Any, wrt: str | None) -> np.ndarray:
    wrt = wrt or model.graph.upstream([locate(model.graph, node)[0]])[0]
    chain = Chain(model, node, stimulus, wrt)
    if len(chain) != 1 or unit not in range(chain.image.size):
        raise InputError(f"A receptive field needs one stimulus, and a unit from 0 to {chain.image.size - 1}.")
    chosen = np.eye(1, chain.image.size, int(unit)).reshape(1, *chain.image.shape)
    return next(iter(chain)).jacobian.adjoint(chosen).reshape(chain.source.user_shape)


def log_det(chain: Chain, method: str = "auto", tolerance: float = 0.2, seed: int = 0) -> LogDet:
    parts = [log_det_at(chain, point, method, tolerance, seed) for point in chain]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in BY_SAMPLE}
    return LogDet(**columns, is_exact=all(part.is_exact for part in parts))


def log_det_at(chain: Chain, point: Point, method: str = "auto", tolerance: float = 0.2, seed: int = 0) -> LogDet:
    if method not in METHODS or not tolerance > 0:
        raise InputError(f"The method is one of {', '.join(METHODS)}, and the tolerance is positive.")
    if METHODS[method] is False and point.count > 1:
        raise InputError("A node this small is always exact. Leave the method at 'auto'.")
    if METHODS[method]:
        require_memory({"the Jacobian": 16 * chain.source.size**2}, "Use the matrix-free method.")
    # A sample's probes depend on its own values: the same in any batch, and independent of the others'.
    digest = zlib.crc32(np.ascontiguousarray(point.fields.get(chain.wrt, 0), np.float32).data)
    try:
        found = Estimator(np.random.default_rng([seed, digest]), METHODS[method], tolerance)(point.jacobian)
    except SingularError as error:
        samples = (
            f"sample {point.first}" if point.count == 1 else f"samples {point.first}-{point.first + point.count - 1}"
        )
        raise SingularError(f"{chain.target!r} has no log-determinant by {chain.wrt!r}: {error} ({samples}).") from None
    columns = {name: np.broadcast_to(getattr(found, name), point.count) for name in BY_SAMPLE}
    return LogDet(**columns, is_exact=found.is_exact)
