"""What counts as settled, in each precision, so that every backend means the same by it."""

import numpy as np

RELAXATION_RESIDUAL = {np.float32: 1e-4, np.float64: 1e-10}
UNIT_TOLERANCES = 100  # how far the worst unit of a relaxation may lag the whole
MAX_RELAXATION_STEPS = 200
INTEGRATION_RESIDUAL = {np.float32: 2e-5, np.float64: 1e-9}
NEARLY_SETTLED = 1e-2  # a failure below this residual in single precision is tried again in double
SMALL_SYSTEM = 64  # up to this many states, double precision costs nothing and settles near ties rightly
DEPENDENCE = {np.float32: 2e-5, np.float64: 1e-10}  # the squared sine within which a basis lies among the others
