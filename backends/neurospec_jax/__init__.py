"""The jax backend: the same specs compiled for a CPU or an accelerator, with gradients through steady states."""

from neurospec_jax.backend import JaxBackend

__all__ = ["JaxBackend"]
