"""Any spec as a PyTorch layer or perceptual loss. This needs the `torch` extra.

The model runs in neurospec, on the CPU, and PyTorch is given its derived products with the Jacobian.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from neurospec.engine.plan import locate
from neurospec.errors import ConvergenceError, InputError, NumericalError
from neurospec.model import Model
from neurospec.operators.spaces import Image
from neurospec.solvers.settings import shows_settings
from neurospec.synthesis.viewer import View, Viewer

try:
    import torch
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("neurospec.torch needs PyTorch. Install neurospec's 'torch' extra.") from missing

__all__ = ["Module"]

PRECISIONS = {torch.float32: "single", torch.float64: "double"}
KEPT_SIZES = 8


class Module(torch.nn.Module):
    """A node of a model as a PyTorch layer, which PyTorch can differentiate with respect to the images.

    The layer has no parameters to train. It computes on the CPU, in the precision of the tensor that it is given.

    Args:
        model: any model that takes one image, or one list of units.
        node: a node without noise, or `node.variable`. A dynamical node is taken at its steady state.
        method, step, tolerance, threads, compile: the solvers' settings, as in `Model.simulate`.

    Example:
        >>> import torch
        >>> import neurospec
        >>> layer = neurospec.torch.Module(neurospec.load("retina_v1_dn"), "dn")
        >>> images = torch.rand(2, 1, 40, 40, requires_grad=True)
        >>> layer(images).shape
        torch.Size([2, 1, 10025])
        >>> layer.distance(images, images.detach() / 2).sum().backward()
        >>> images.grad.shape
        torch.Size([2, 1, 40, 40])
    """

    @shows_settings
    def __init__(self, model: Model, node: str, **settings: Any) -> None:
        super().__init__()
        locate(model.graph, node)
        self.model, self.node, self.settings = model, node, settings
        self._viewers: dict[tuple[Any, ...], Viewer] = {}
        self.eval()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_viewers": {}}

    def extra_repr(self) -> str:
        return f"{self.model.name}: {self.node}"

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Compute the node's response to a batch of images.

        An optimiser may push pixels below 0. If the model has no value for such negative light, the batch is run again
        with its negative pixels set to black.

        Args:
            images: linear light with white at 1, as float32 or float64, with the shape (batch, channel, row, column).
                There is one channel of grey, or three in the primaries of sRGB. For a model whose input is a list of
                units, the shape is (batch, unit).

        Returns:
            The responses. Their shape is (batch, channel, row, column) if the node is an image, and otherwise
            (batch, channel, unit).
        """
        if images.dtype not in PRECISIONS or images.ndim not in (2, 4) or not images.numel():
            raise InputError(
                "Images are float32 or float64, as (batch, channel, row, column) or (batch, unit), and not empty. "
                f"These are {images.dtype} of shape {tuple(images.shape)}."
            )
        pixels = images if images.ndim == 4 else images[:, None, None]
        viewer = self._viewer(tuple(pixels.shape[2:]), PRECISIONS[images.dtype])
        try:
            responses = _Response.apply(pixels, viewer)
        except NumericalError as error:
            if isinstance(error, ConvergenceError) or not (pixels < 0).any():
                raise
            responses = _Response.apply(pixels.clamp(min=0), viewer)
        layout = viewer.products.targets[self.node].layout
        return responses.unflatten(-1, (layout.rows, layout.columns)) if isinstance(layout, Image) else responses

    def distance(self, images: torch.Tensor, references: torch.Tensor) -> torch.Tensor:
        """Compute a perceptual loss: the Euclidean distance between the responses to images and to references.

        Args:
            images: a batch of images, as `forward` takes them.
            references: a reference for each image, or a batch of one that serves for all.

        Returns:
            One distance for each image.
        """
        return torch.linalg.vector_norm((self(images) - self(references)).flatten(1), dim=1)

    def _viewer(self, shape: tuple[int, ...], precision: str) -> Viewer:
        if (shape, precision) not in self._viewers:
            if len(self._viewers) >= KEPT_SIZES:
                self._viewers.clear()
            settings = self.settings | {"precision": precision}
            self._viewers[shape, precision] = Viewer(self.model, self.node, shape, **settings)
        return self._viewers[shape, precision]


class _Jacobian:
    """At one batch. Its slopes are worked out only if a gradient is asked for."""

    def __init__(self, viewer: Viewer, pixels: torch.Tensor) -> None:
        self.viewer, self.node, self.channels = viewer, viewer.nodes[0], pixels.shape[1]
        self.fields = viewer.respond(pixels.numpy(force=True))

    @cached_property
    def _view(self) -> View:
        return self.viewer.view_of(self.fields, self.channels)

    def apply(self, change: np.ndarray) -> np.ndarray:
        return self._view.forward(change)[self.node]

    def adjoint(self, weights: np.ndarray) -> np.ndarray:
        return self._view.backward({self.node: weights})


def _through(action: Callable[[np.ndarray], np.ndarray], tensor: torch.Tensor) -> torch.Tensor:
    return torch.tensor(action(tensor.numpy(force=True)), dtype=tensor.dtype, device=tensor.device)


class _Response(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pixels: torch.Tensor, viewer: Viewer) -> torch.Tensor:
        ctx.jacobian = _Jacobian(viewer, pixels)
        ctx.save_for_backward(pixels)
        return torch.tensor(ctx.jacobian.fields[viewer.nodes[0]], device=pixels.device)

    @staticmethod
    def backward(ctx: Any, weights: torch.Tensor) -> tuple[torch.Tensor, None]:
        point = _FirstOrder.apply(*ctx.saved_tensors)
        return _Linear.apply(weights, point, ctx.jacobian.adjoint, ctx.jacobian.apply), None

    @staticmethod
    def jvp(ctx: Any, change: torch.Tensor, _: None) -> torch.Tensor:
        return _through(ctx.jacobian.apply, change)


class _Linear(torch.autograd.Function):
    """A product with the Jacobian or its transpose. plenoptic gets the one by differentiating the other."""

    @staticmethod
    def forward(ctx: Any, vectors: torch.Tensor, point: torch.Tensor, action: Any, transposed: Any) -> torch.Tensor:
        ctx.actions = transposed, action
        ctx.save_for_backward(point)
        return _through(action, vectors)

    @staticmethod
    def backward(ctx: Any, weights: torch.Tensor) -> tuple[Any, ...]:
        return _Linear.apply(weights, *ctx.saved_tensors, *ctx.actions), None, None, None


class _FirstOrder(torch.autograd.Function):
    """Stands between an image and its Jacobian, so that a second derivative is refused and not taken for 0."""

    @staticmethod
    def forward(ctx: Any, pixels: torch.Tensor) -> torch.Tensor:
        return pixels.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> None:
        raise InputError("neurospec.torch.Module has no second derivative by the image.")
