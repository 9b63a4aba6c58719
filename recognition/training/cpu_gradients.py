"""Faster CPU gradients for the layers of mobile face networks. The results equal PyTorch's up to rounding."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class _PRelu(torch.autograd.Function):
    """PyTorch's own backward kernel is not vectorized, and takes a third of a MobileFaceNet's training step."""

    generate_vmap_rule = True  # a network with a fixed batch size runs under torch.vmap

    @staticmethod
    def forward(inputs: Tensor, slopes: Tensor) -> Tensor:
        return torch.prelu(inputs, slopes)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        inputs, slopes = context.saved_tensors
        positive_gradient = torch.ops.aten.threshold_backward(gradient, inputs, 0)
        input_gradient = positive_gradient.lerp(gradient, slopes.view(-1, 1, 1))
        if not context.needs_input_grad[1]:
            return input_gradient, None
        return input_gradient, inputs.clamp(max=0).mul_(gradient).sum((0, 2, 3)).sum_to_size(slopes.shape)


def _has_slow_gradient(inputs: Tensor) -> bool:
    return inputs.is_cpu and not torch.is_autocast_enabled("cpu")  # autocast would give the slopes another type


class FastCpuGradients(TorchFunctionMode):
    """A context in which any network's forward pass records the faster gradients."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function is torch.prelu and len(args) == 2 and args[0].ndim == 4 and _has_slow_gradient(args[0]):
            return _PRelu.apply(*args)
        return function(*args, **kwargs or {})
