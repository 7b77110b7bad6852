"""The jax backend: the same specs compiled for a CPU or an accelerator, with gradients through steady states."""

from neurospec.solvers.solution import Route, Status
from neurospec_jax.backend import JaxBackend
from neurospec_jax.pure import Outcome, PureFunction

__all__ = ["JaxBackend", "Outcome", "PureFunction", "Route", "Status"]
