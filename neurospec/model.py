"""The model that users hold."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.calculus import derivatives, inversion, products
from neurospec.calculus.chain import Chain
from neurospec.calculus.determinant import LogDet
from neurospec.calculus.formulas import SymbolicJacobian, symbolic_jacobian
from neurospec.calculus.stability import Stability, stability
from neurospec.simulation.simulator import Simulator
from neurospec.spec.resolved import Spec

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from neurospec.delta_t.nodes import NodeDeltaT
    from neurospec.transmission.bounds import Transmitted


class Model(Simulator):
    """A spec, with everything that is derived from its equations.

    In the methods below, `wrt` is an earlier node or input, or a parameter's key such as "dn.gamma". By default it
    is the node's own input. They run in double precision, and a dynamical node is taken at its steady state.
    """

    def jacobian(self, node: str, stimuli: Any = None, wrt: str | None = None) -> np.ndarray:
        """The matrices (sample, out, in)."""
        return derivatives.dense_jacobian(self, node, stimuli, wrt)

    def symbolic_jacobian(
        self, node: str, wrt: str | None = None, latex: bool = False, entries: bool = False
    ) -> SymbolicJacobian:
        """The formulas, which print as text or LaTeX."""
        return symbolic_jacobian(self, node, wrt, latex, entries)

    def jacobian_operator(self, node: str, stimulus: Any = None, wrt: str | None = None) -> "LinearOperator":
        """The Jacobian at one stimulus, with its adjoint, and never built as a matrix."""
        return derivatives.jacobian_operator(self, node, stimulus, wrt)

    def jvp(self, node: str, stimuli: Any, tangents: Any, wrt: str | None = None, **options: Any) -> np.ndarray:
        """J·v for each sample: how the node's response changes as the stimulus moves along `tangents`.

        Args:
            node: a node, or `node.variable`.
            stimuli: as for `simulate`.
            tangents: an array shaped like the stimuli. One stimulus may have many tangents, or many stimuli one.
            wrt: an earlier node or an input. Here it is the stimulus by default.
            options: `precision` and the solvers' settings. The precision is "single" by default, or "double" if a node
                on the way takes a root, or a power whose exponent has a name.
        """
        return products.multiply(self, node, stimuli, tangents, wrt, transposed=False, **options)

    def vjp(self, node: str, stimuli: Any, cotangents: Any, wrt: str | None = None, **options: Any) -> np.ndarray:
        """Jᵀ·u for each sample: the gradient, by the stimulus, of the response weighted by `cotangents` and summed.

        `cotangents` is shaped like the node's response. The other arguments are those of `jvp`.
        """
        return products.multiply(self, node, stimuli, cotangents, wrt, transposed=True, **options)

    def receptive_field(self, node: str, unit: int, stimulus: Any, wrt: str | None = None) -> np.ndarray:
        """One row of the Jacobian, in the shape of `wrt`, which is here the model's input by default."""
        return derivatives.receptive_field(self, node, unit, stimulus, wrt)

    def log_det(self, node: str, stimuli: Any = None, wrt: str | None = None, **options: Any) -> np.ndarray:
        """log|det| of each sample's Jacobian, in nats. The options are those of `log_det_report`."""
        return self.log_det_report(node, stimuli, wrt, **options).values

    def log_det_report(
        self,
        node: str,
        stimuli: Any = None,
        wrt: str | None = None,
        method: str = "auto",
        tolerance: float = 0.2,
        seed: int = 0,
    ) -> LogDet:
        """The log-determinants with their standard errors. The method is "auto", "exact" or "matrix-free"."""
        return derivatives.log_det(Chain(self, node, stimuli, wrt), method, tolerance, seed)

    def delta_t(self, node: str, stimuli: Any, wrt: str | None = None, **options: Any) -> "NodeDeltaT":
        """The total correlation that a one-to-one node or chain removes. The options are `redundancy.delta_t`'s."""
        from neurospec.delta_t.nodes import delta_t

        return delta_t(self, node, stimuli, wrt, **options)

    def transmitted_information(
        self,
        node: str,
        stimuli: Any,
        *,
        units: Sequence[int] | None = None,
        exhaustive: bool = False,
        groups: Any = None,
        seed: int = 0,
    ) -> "Transmitted":
        """The mutual information between the stimulus and a noisy node's response, with its `lower` and `upper` bound.

        Args:
            node: one whose noise is `normal()` or `poisson(rate)`.
            stimuli: samples of the source.
            units: places in the flattened node. By default, all of them.
            exhaustive: whether the stimuli are instead all that there are, each as likely as the others.
            groups: each sample's scene, for the standard errors, if the stimuli do not say.
            seed: for the responses that are drawn.
        """
        from neurospec.transmission.nodes import transmitted_information

        return transmitted_information(self, node, stimuli, units, exhaustive, groups, seed)

    def fisher_information(
        self,
        node: str,
        stimuli: Any,
        directions: Any = None,
        *,
        wrt: str | None = None,
        units: Sequence[int] | None = None,
    ) -> np.ndarray:
        """The Fisher matrices of a noisy node about the stimulus, as (sample, value, value).

        Args:
            node: one whose noise is `normal()` or `poisson(rate)`.
            stimuli: where the information is found.
            directions: changes of the stimulus. The matrices are then about their amplitudes, which suits any scale.
            wrt: an earlier node to take as the stimulus. By default, the model's input.
            units: places in the flattened node. By default, all of them.
        """
        from neurospec.transmission.fisher import fisher_information

        return fisher_information(self, node, stimuli, directions, wrt, units)

    def inverse(self, node: str, responses: Any, wrt: str | None = None, guess: Any = None) -> np.ndarray:
        """The input that gives these responses. It is refused unless there are grounds that no other input does.

        Args:
            node: the node whose responses are given.
            responses: a result, a dict of arrays, or the node's own array.
            wrt: how far back to go: an earlier node or an input.
            guess: a number, or one or more inputs. The solution near it is returned, even if there are others.
        """
        return inversion.inverse(self, node, responses, wrt, guess)

    def stability(self, node: str, stimuli: Any = None, count: int = 3) -> Stability:
        """The leading eigenvalues at each steady state, and the slowest time constant."""
        return stability(self, node, stimuli, count)


def load(spec: str | os.PathLike[str], set: Mapping[str, Any] | None = None) -> Model:
    """Load a shipped spec by name, or a TOML or YAML file, with any values overridden.

    >>> model = load("three_pixel", set={"dn.gamma": 0.6})
    >>> model.simulate([[0.2, 0.3, 0.5]], keep="dn")["dn"].dims
    ('sample', 'unit')
    """
    return Model(Spec.read(spec).changed(set or {}))


def loads(text: str, set: Mapping[str, Any] | None = None) -> Model:
    """Load a spec from TOML text."""
    return Model(Spec.from_text(text).changed(set or {}))
