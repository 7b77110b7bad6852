"""Vision models as equations: simulate them, derive their Jacobians, and measure their redundancy in bits.

Start with `load`, which gives a `Model`:

>>> import neurospec
>>> model = neurospec.load("three_pixel")
>>> model.simulate([[0.2, 0.3, 0.5]], keep="wc")
<Result: wc (1, 3)>
"""

from importlib.util import find_spec as _find_spec

import lazy_loader as _lazy_loader

__version__ = "0.4.0"

# The names in __init__.pyi are imported on first use, so that the command line starts without NumPy or sympy.
__getattr__, _, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "torch"]


def __dir__() -> list[str]:
    # `help` fetches every name that is listed, and neurospec.torch cannot be imported without PyTorch.
    return [*__all__, "__version__", *(["torch"] if _find_spec("torch") else [])]
