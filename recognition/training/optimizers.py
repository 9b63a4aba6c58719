"""Optimizers and learning-rate schedules."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .recipe import Stage

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # Jordan et al., and the default of torch.optim.Muon
_NEWTON_SCHULZ_STEP_COUNT = 4
_ADAMW_UPDATE_RMS = 0.2  # as in torch.optim.Muon's "match_rms_adamw", so that both optimizers share one learning rate


def create_optimizers(
    stage: Stage, backbone_parameters: list[Tensor], classifier_weight: Tensor, autocast_dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Return the stage's optimizers. Muon updates only the backbone's weight matrices, and AdamW updates the rest."""
    parameters = [] if stage.head_only else [parameter for parameter in backbone_parameters if parameter.requires_grad]
    if stage.optimizer == "sgd":
        parameters.append(classifier_weight)
        return [torch.optim.SGD(parameters, stage.lr, stage.momentum, weight_decay=stage.weight_decay)]
    if stage.optimizer == "relative":
        return [RelativeAdam([*parameters, classifier_weight], stage.lr, stage.momentum)]
    use_muon = stage.optimizer == "muon"
    matrices = [parameter for parameter in parameters if parameter.ndim > 1]
    groups: list[dict[str, Any]] = [
        {"params": [classifier_weight, *([] if use_muon else matrices)], "weight_decay": stage.weight_decay},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0},
    ]
    # Fused kernels need equal memory layouts, which a restored channels_last state may lack. With Muon, AdamW has no
    # convolution weights, so fusing is safe.
    adamw = torch.optim.AdamW(groups, stage.lr, (stage.momentum, 0.99), fused=use_muon)
    return [adamw, Muon(matrices, stage, autocast_dtype)] if use_muon and matrices else [adamw]


def compute_learning_rate(stage: Stage, step: int, step_count: int, epoch: int) -> float:
    """Return the learning rate at `step` of the stage's `step_count` steps. `step` and `epoch` start at 0."""
    warmup_factor = min(1.0, (step + 1) / (stage.warmup * step_count + 1))
    stepwise_factor = stage.decay_factor ** (epoch // stage.halving_epochs)
    decay_factors = {"halving": stepwise_factor, "linear": 1 - step / step_count, "constant": 1}
    return stage.lr * warmup_factor * decay_factors[stage.schedule]


def freeze_last_layers(backbone: nn.Module, trained_share: float) -> list[nn.Parameter]:
    """Keep the first `trained_share` of the weight matrices, and the vectors after each, trainable. Return those."""
    parameters = [parameter for parameter in backbone.parameters() if parameter.requires_grad]
    layer_counts = list(itertools.accumulate(map(_is_matrix, parameters), initial=0))[1:]
    for parameter, layer_count in zip(parameters, layer_counts, strict=True):
        parameter.requires_grad_(layer_count <= math.ceil(trained_share * layer_counts[-1]))
    return [parameter for parameter in parameters if parameter.requires_grad]


class RelativeAdam(torch.optim.Adam):
    """Adam for pretrained networks: a step is in units of the root mean square of the weight's output channel.

    Exporters fold batch normalization into the convolutions, which scales each channel differently. In these units
    one learning rate suits every network.
    """

    def __init__(self, parameters: Sequence[Tensor], lr: float, momentum: float = 0.9) -> None:
        super().__init__(parameters, lr, (momentum, 0.99), eps=1e-12)  # the scale of the gradients is arbitrary too

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        parameters = self.param_groups[0]["params"]
        previous_values = [parameter.clone() for parameter in parameters]
        super().step()
        for parameter, previous in zip(parameters, previous_values, strict=True):
            axes = tuple(range(_is_matrix(previous), previous.ndim))
            torch.lerp(previous, parameter, previous.square().mean(axes, keepdim=True).sqrt(), out=parameter)


def _is_matrix(parameter: Tensor) -> int:
    """Return 1 for a weight matrix or kernel, and 0 for a vector, which may have further axes of length 1."""
    return int(parameter.squeeze().ndim > 1)


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalized updates (Jordan et al., 2024). `torch.optim.Muon` rejects convolution weights."""

    def __init__(self, parameters: list[Tensor], stage: Stage, autocast_dtype: torch.dtype) -> None:
        super().__init__(parameters, {"lr": stage.lr})
        self._momentum, self._weight_decay = stage.momentum, stage.weight_decay
        self._dtype = torch.bfloat16 if autocast_dtype == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for parameter in group["params"]:
            state = self.state[parameter]
            if not state:
                state["momentum"] = torch.zeros_like(parameter)
            state["momentum"].lerp_(parameter.grad, 1 - self._momentum)
            update = parameter.grad.lerp(state["momentum"], self._momentum).to(self._dtype).flatten(1)
            update_scale = _ADAMW_UPDATE_RMS * max(update.shape) ** 0.5
            parameter.mul_(1 - group["lr"] * self._weight_decay)
            parameter.sub_(_orthogonalize_matrix(update).view(parameter.shape), alpha=group["lr"] * update_scale)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move every singular value toward 1 by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T.contiguous()
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEP_COUNT):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
