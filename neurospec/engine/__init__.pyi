from . import backend as backend
from . import dynamics as dynamics
from . import watch as watch
