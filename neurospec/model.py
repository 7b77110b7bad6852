"""The model that users hold."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from neurospec.calculus import derivatives, inversion, products
from neurospec.calculus.chain import Chain
from neurospec.calculus.determinant import LogDet
from neurospec.calculus.formulas import SymbolicJacobian, symbolic_jacobian
from neurospec.calculus.stability import Stability, stability
from neurospec.delta_t import COUPLED_SAMPLES
from neurospec.simulation.result import Result
from neurospec.simulation.simulator import Simulator
from neurospec.solvers.settings import shows_settings
from neurospec.spec.resolved import Spec

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from neurospec.delta_t.nodes import NodeDeltaT
    from neurospec.transmission.bounds import Transmitted


class Model(Simulator):
    """A spec, with everything that is derived from its equations. `load` and `loads` make one.

    A model never changes. Its calculus is done in double precision, and takes a dynamical node at its steady state.
    In a notebook it shows its graph and its equations.

    Attributes:
        name: the spec's file name, without its ending.
    """

    def _repr_markdown_(self) -> str:
        from neurospec.plots.notebook import as_markdown

        return as_markdown(self)

    def jacobian(self, node: str, stimuli: Any = None, wrt: str | None = None) -> np.ndarray:
        """The Jacobian matrix of a node at each stimulus.

        Args:
            node: the name of a node.
            stimuli: as for `simulate`. A model with no input takes none.
            wrt: an earlier node or input, or a parameter's key such as "dn.gamma". By default, the node's own input.

        Returns:
            An array with the axes (sample, output unit, input unit).

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> squaring.jacobian("n", [[1, 3]])
            array([[[2., 0.],
                    [0., 6.]]])
        """
        return derivatives.dense_jacobian(self, node, stimuli, wrt)

    def symbolic_jacobian(
        self, node: str, wrt: str | None = None, latex: bool = False, entries: bool = False
    ) -> SymbolicJacobian:
        """The Jacobian of a node as formulas, which you can print.

        Args:
            node: the name of a node.
            wrt: an earlier node or input, or a parameter's key such as "dn.gamma". By default, the node's own input.
            latex: whether to write LaTeX in place of plain text.
            entries: whether to write out each entry of the matrix, for a node with a few units.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> "diag(2*u)" in str(squaring.symbolic_jacobian("n"))
            True
        """
        return symbolic_jacobian(self, node, wrt, latex, entries)

    def jacobian_operator(self, node: str, stimulus: Any = None, wrt: str | None = None) -> "LinearOperator":
        """The Jacobian at one stimulus as a SciPy `LinearOperator`, which is never built as a matrix.

        Args:
            node: the name of a node.
            stimulus: one sample.
            wrt: an earlier node or input, or a parameter's key such as "dn.gamma". By default, the node's own input.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> squaring.jacobian_operator("n", [1, 3]) @ [1, 1]
            array([2., 6.])
        """
        return derivatives.jacobian_operator(self, node, stimulus, wrt)

    @shows_settings
    def jvp(
        self,
        node: str,
        stimuli: Any,
        tangents: Any,
        wrt: str | None = None,
        *,
        precision: str | None = None,
        **settings: Any,
    ) -> np.ndarray:
        """J·v for each sample: how the node's response changes as the stimulus moves along `tangents`.

        Args:
            node: a node, or `node.variable`.
            stimuli: as for `simulate`.
            tangents: an array shaped like the stimuli. One stimulus may have many tangents, or many stimuli one.
            wrt: an earlier node or an input. By default, the stimulus.
            precision: "single" or "double". The default is "single", unless a node on the way takes a root, or a power
                whose exponent has a name.

        The other arguments are those of `simulate`.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> squaring.jvp("n", [[1, 3]], [[0, 1]])
            array([[0., 6.]], dtype=float32)
        """
        return products.multiply(self, node, stimuli, tangents, wrt, transposed=False, precision=precision, **settings)

    @shows_settings
    def vjp(
        self,
        node: str,
        stimuli: Any,
        cotangents: Any,
        wrt: str | None = None,
        *,
        precision: str | None = None,
        **settings: Any,
    ) -> np.ndarray:
        """Jᵀ·u for each sample: the gradient, by the stimulus, of the response weighted by `cotangents` and summed.

        Args:
            cotangents: an array shaped like the node's response.

        The other arguments are those of `jvp`.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> squaring.vjp("n", [[1, 3]], [[1, 1]])
            array([[2., 6.]], dtype=float32)
        """
        return products.multiply(self, node, stimuli, cotangents, wrt, transposed=True, precision=precision, **settings)

    def receptive_field(self, node: str, unit: int, stimulus: Any, wrt: str | None = None) -> np.ndarray:
        """A unit's receptive field at one stimulus: its row of the Jacobian, in the shape of the input.

        Args:
            node: the name of a node.
            unit: the unit's position in the flattened node.
            stimulus: one sample.
            wrt: an earlier node or input. By default, the model's input.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> squaring.receptive_field("n", 1, [1, 3])
            array([0., 6.])
        """
        return derivatives.receptive_field(self, node, unit, stimulus, wrt)

    def log_det(
        self,
        node: str,
        stimuli: Any = None,
        wrt: str | None = None,
        *,
        method: str = "auto",
        tolerance: float = 0.2,
        seed: int = 0,
    ) -> np.ndarray:
        """The log of the absolute determinant of each sample's Jacobian, in nats.

        Args:
            node: the name of a node.
            stimuli: as for `simulate`. A model with no input takes none.
            wrt: an earlier node or input. By default, the node's own input.
            method: "exact", "matrix-free" for an estimate that suits large nodes, or "auto" to choose by size.
            tolerance: the standard error, in nats, at which an estimate stops.
            seed: fixes the random vectors of an estimate.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> np.exp(squaring.log_det("n", [[1, 3]]))
            array([12.])
        """
        return self.log_det_report(node, stimuli, wrt, method, tolerance, seed).values

    def log_det_report(
        self,
        node: str,
        stimuli: Any = None,
        wrt: str | None = None,
        method: str = "auto",
        tolerance: float = 0.2,
        seed: int = 0,
    ) -> LogDet:
        """The log-determinants with their standard errors and their method. The arguments are those of `log_det`.

        Example:
            >>> squaring = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**2'")
            >>> np.exp(squaring.log_det_report("n", [[1, 3]]).values)
            array([12.])
        """
        return derivatives.log_det(Chain(self, node, stimuli, wrt), method, tolerance, seed)

    def delta_t(
        self,
        node: str,
        stimuli: Any,
        wrt: str | None = None,
        *,
        seed: int = 0,
        groups: Any = None,
        dequantise: bool = True,
        rbig: bool = False,
        pooling_bias: bool = False,
        coupled_samples: int = COUPLED_SAMPLES,
        advance: Callable[[int], None] | None = None,
    ) -> "NodeDeltaT":
        """ΔT: the total correlation, in bits, that a one-to-one node or chain of nodes removes.

        Args:
            node: the name of a node.
            stimuli: what `stimuli` returns, an array, a dict of arrays or a result.
            wrt: an earlier node or input, from which the chain starts. By default, the node's own input.
            seed: fixes every random choice.
            groups: each sample's scene, for the standard errors, where the stimuli do not know it.
            dequantise: whether to spread quantised pixels over their steps, which would otherwise count as redundancy.
            rbig: whether to estimate ΔT also without the Jacobian, as a check.
            pooling_bias: whether to measure also what pooling the units' densities would change.
            coupled_samples: in a node of over 64 units, how many samples get the costly part of the determinant.
            advance: a function that is called with the number of samples done since its last call.

        Example:
            >>> mixing = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u + 2*mean(u)'")
            >>> independent = np.random.default_rng(0).normal(size=(4000, 2))
            >>> round(mixing.delta_t("n", independent).bits, 1)  # in theory, log2(3/5)
            -0.7
        """
        from neurospec.delta_t.nodes import delta_t

        return delta_t(
            self,
            node,
            stimuli,
            wrt,
            seed=seed,
            groups=groups,
            dequantise=dequantise,
            rbig=rbig,
            pooling_bias=pooling_bias,
            coupled_samples=coupled_samples,
            advance=advance,
        )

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
            stimuli: samples of the population of stimuli.
            units: the indices of units in the flattened node. By default, all of them.
            exhaustive: whether the stimuli are the complete set, and are equally likely.
            groups: each sample's scene, for the standard errors, if the stimuli do not say.
            seed: fixes the random responses.

        Example:
            >>> noisy = loads("inputs.u.shape = [1]\\nnodes.n.equations = 'out = u + 0.5*normal()'")
            >>> round(noisy.transmitted_information("n", [[-5], [5]], exhaustive=True).bits, 2)
            1.0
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
            stimuli: the stimuli at which to compute it.
            directions: a few patterns. The matrices then have a row for each pattern, and not for each pixel.
            wrt: an earlier node to take as the stimulus. By default, the model's input.
            units: the indices of units in the flattened node. By default, all of them.

        Example:
            >>> noisy = loads("inputs.u.shape = [1]\\nnodes.n.equations = 'out = u + 0.5*normal()'")
            >>> noisy.fisher_information("n", [[1]])
            array([[[4.]]])
        """
        from neurospec.transmission.fisher import fisher_information

        return fisher_information(self, node, stimuli, directions, wrt, units)

    def inverse(self, node: str, responses: Any, wrt: str | None = None, guess: Any = None) -> np.ndarray:
        """The input that gives these responses. It is refused unless it is shown to be the only one.

        Args:
            node: the node whose responses are given.
            responses: a result, a dict of arrays, or the node's own array.
            wrt: how far back to go: an earlier node or an input.
            guess: a number, or one or more inputs. The solution near it is returned, even if there are others.

        Example:
            >>> cubing = loads("inputs.u.shape = [2]\\nnodes.n.equations = 'out = u**3'")
            >>> cubing.inverse("n", [[8, -27]]).round(6)
            array([[ 2., -3.]])
        """
        return inversion.inverse(self, node, responses, wrt, guess)

    def stability(self, node: str, stimuli: Any = None, count: int = 3) -> Stability:
        """The leading eigenvalues at each steady state, and the slowest time constant.

        Args:
            node: the name of a dynamical node.
            stimuli: as for `simulate`. A model with no input takes none.
            count: how many eigenvalues to find, starting from the one with the largest real part.

        Example:
            >>> leaky = loads("inputs.u.shape = [1]\\nnodes.n.equations = 'dout/dt = u - 2*out'")
            >>> leaky.stability("n", [[1]]).eigenvalues.real
            array([[-2.]])
        """
        return stability(self, node, stimuli, count)


def load(spec: str | os.PathLike[str], set: Mapping[str, Any] | None = None) -> Model:
    """Load a model.

    Args:
        spec: the name of a shipped spec, as `neurospec list` prints them, or the path of a TOML or YAML file.
        set: values that replace the spec's, by dotted key. Any part of a spec can be set, equations too.

    Example:
        >>> model = load("three_pixel", set={"dn.gamma": 0.6})
        >>> model.simulate([[0.2, 0.3, 0.5]], keep="dn")["dn"].dims
        ('sample', 'unit')
    """
    return Model(Spec.read(spec).changed(set or {}))


def loads(text: str, set: Mapping[str, Any] | None = None) -> Model:
    """Load a model from the text of a spec.

    Args:
        text: a spec in TOML. Any files that it names are relative to the working folder.
        set: values that replace the spec's, as in `load`.

    Example:
        >>> loads('''
        ... inputs.light.shape = [3]
        ... nodes.adapted.equations = "out = light / mean(light)"
        ... ''')
        <Model spec: light, adapted>
    """
    return Model(Spec.from_text(text).changed(set or {}))


@shows_settings
def rerun(
    result: Result | str | os.PathLike[str],
    stimuli: Any = None,
    *,
    backend: str | None = None,
    precision: str | None = None,
    **settings: Any,
) -> Result:
    """Run a result again, with the spec, stimuli, times, settings and seed that it records.

    Args:
        result: a result, or the path of a saved one.
        stimuli: other stimuli to run it on. They are needed if the result was made from arrays that it does not hold.
            Otherwise its images are recognised by their hashes, in the working folder, beside the result, or in the
            folder where they were when it was saved.

    The other arguments are those of `Model.simulate`, and replace what the result records.

    Example:
        >>> result = load("three_pixel").simulate([[0.2, 0.3, 0.5]])
        >>> np.array_equal(rerun(result)["wc"], result["wc"])
        True
    """
    from neurospec.simulation.repeating import repeated
    from neurospec.simulation.storage import open_result

    result = result if isinstance(result, Result) else open_result(result)
    model = Model(Spec.from_text(result.attrs["spec"], result.attrs["model"]))
    changes = {key: value for key, value in (("backend", backend), ("precision", precision)) if value is not None}
    return repeated(model, result, stimuli, changes | settings)
