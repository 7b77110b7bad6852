import numpy as np
import pytest

from neurospec.symbolic.primitives import Apply


@pytest.fixture(scope="session")
def applied(one_node):
    """Images through `A`, in double precision. The adjoint of each operator is checked on the way."""

    def apply(operator, images, equation="out = A @ u", others=None, **parameters):
        model = one_node(equation, images.shape[-2:], operators={"A": operator} | (others or {}), **parameters)
        run = model.stream(images, "n", precision="double", compile=False)
        scope, rng = run.plan.stages[0].bound.scope, np.random.default_rng(0)
        for use in set().union(*(expr.atoms(Apply) for expr in scope.node.variables.values())):
            built = scope.operator(use)
            x, y = (rng.standard_normal((3, 2, *space.shape)) for space in (built.source, built.target))
            assert np.vdot(built.apply(x), y) == pytest.approx(np.vdot(x, built.adjoint(y)), rel=1e-9, abs=1e-9)
        return np.concatenate([block.arrays["n"] for block in run])

    return apply
