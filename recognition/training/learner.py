"""The trainable state, which is the backbone, the classifier and their optimizers, and one optimization step."""

import copy
import math
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nirvis.errors import InputError
from recognition.devices import select_autocast_dtype, select_memory_format
from recognition.errors import DivergenceError
from recognition.losses import compute_distillation_loss
from recognition.models import Backbone

from .augmentation import augment_images
from .batches import SampleIndex
from .cpu_gradients import FastCpuGradients
from .distributed import DistributedContext
from .loader import BatchLoader
from .objective import Objective
from .optimizers import create_optimizers, freeze_last_layers
from .randomness import BatchRandom
from .recipe import Recipe, Stage

_IMPRINT_IDENTITIES_PER_BATCH = 16


class Learner:
    """Optimizes `backbone` in place. Call `start_stage` before the first step of each stage."""

    def __init__(
        self,
        backbone: Backbone,
        initial_backbone: Backbone,
        index: SampleIndex,
        recipe: Recipe,
        context: DistributedContext,
    ) -> None:
        self._index, self._recipe, self._context = index, recipe, context
        self._dtype = select_autocast_dtype(context.device) if recipe.precision == "mixed" else torch.float32
        self._memory_format = select_memory_format(context.device)
        self._backbone = backbone.to(context.device, memory_format=self._memory_format)  # type: ignore[call-overload]
        has_distillation = any(stage.distillation for stage in recipe.stages.values())
        self._initial_backbone = copy.deepcopy(initial_backbone) if has_distillation else None
        if self._initial_backbone:
            self._initial_backbone.to(context.device).eval().requires_grad_(False)
        freeze_last_layers(self._backbone, recipe.trained_share)
        self._network = context.wrap_network(self._backbone)
        # Each process has the full classifier and the global batch's embeddings, so its gradient needs no all-reduce.
        self._objective = Objective(len(index.image_counts), backbone.embedding_size).to(context.device)
        self._scaler = torch.amp.GradScaler("cuda", enabled=self._dtype == torch.float16)
        self._optimizers: list[torch.optim.Optimizer] = []

    @torch.no_grad()
    def imprint_classifier(self, loader: BatchLoader) -> None:
        """Initialize each class weight from the embeddings of the identity's first and last images.

        The gradients of a random classifier would destroy the pretrained features.
        """
        offsets, weight = self._index.offsets, self._objective.weight
        image_indices = np.stack([offsets, offsets + self._index.image_counts - 1], axis=1)
        label_batches = np.array_split(np.arange(len(offsets)), math.ceil(len(offsets) / _IMPRINT_IDENTITIES_PER_BATCH))
        batches = loader.load_batches(image_indices[labels].ravel() for labels in label_batches)
        for labels, (crops, _) in zip(label_batches, batches, strict=True):
            embeddings = functional.normalize(self._backbone.eval()(self._convert_crops(crops)))
            weight[labels] = functional.normalize(embeddings.unflatten(0, (-1, 2)).sum(1))
        weight.copy_(self._context.broadcast_object(weight.detach().cpu()))

    def start_stage(self, stage: Stage) -> None:
        """Create new optimizers for `stage`."""
        self._stage = stage
        parameters = list(self._backbone.parameters())
        self._optimizers = create_optimizers(stage, parameters, self._objective.weight, self._dtype)

    def prepare_images(self, crops: np.ndarray, batch_size: int, rng: np.random.Generator) -> Tensor:
        """Return this process's uint8 `crops` of a global batch as augmented images on the device."""
        random = BatchRandom(rng, batch_size, self._context.get_local_rows(batch_size), self._context.device)
        images = augment_images(self._convert_crops(crops), self._recipe.augment, random)
        return images.contiguous(memory_format=self._memory_format)

    def train_step(
        self,
        images: Tensor,
        valid_mask: np.ndarray,
        image_indices: np.ndarray,
        learning_rate: float,
        step: int,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Take one optimization step, and return its losses and accuracy.

        Args:
            images: this process's rows of the batch, from `prepare_images`.
            valid_mask: which of `images` were readable.
            image_indices: the indices of the global batch.
            learning_rate: the rate of every optimizer.
            step: the step within the stage.
            rng: the step's random generator.

        Raises:
            DivergenceError: the loss or the gradient is not finite. No weight is updated.
            InputError: no image of the global batch was readable.
        """
        stage, context, batch_size = self._stage, self._context, len(image_indices)
        local_mask = torch.from_numpy(valid_mask).to(context.device).int()
        global_mask = context.gather_batch(local_mask, batch_size).bool().cpu().numpy()
        if not global_mask.any():
            raise InputError(f"All {batch_size} images of a batch are unreadable. Fix the files listed above.")
        # With distillation, the batch statistics stay those of the initial model's training data.
        network = self._backbone if stage.head_only else self._network
        network.train(not (stage.head_only or stage.distillation))
        autocast = nullcontext() if self._dtype == torch.float32 else torch.autocast(context.device.type, self._dtype)
        with torch.set_grad_enabled(not stage.head_only), autocast, FastCpuGradients():
            embeddings = context.gather_batch(network(images).float(), batch_size)
        labels = self._index.labels[image_indices]
        terms = self._objective(embeddings, labels, global_mask, self._index.has_both_spectra[labels], stage, step, rng)
        if stage.distillation and self._initial_backbone:
            with autocast:
                targets = context.gather_batch(self._initial_backbone(images).float(), batch_size)
            is_vis = global_mask & [self._index.records[index].spectrum == "vis" for index in image_indices]
            rows = is_vis if is_vis.any() else global_mask
            terms["distillation_loss"] = compute_distillation_loss(embeddings[rows], targets[rows])
            terms["loss"] = terms["loss"] + stage.distillation * terms["distillation_loss"]
        self._update_weights(terms["loss"], learning_rate)
        return {name: value.item() for name, value in terms.items()}

    @torch.no_grad()
    def check_finite(self, images: Tensor) -> None:
        """Raise DivergenceError unless the weights, and the embeddings of two of `images`, are finite."""
        tensors = [self._backbone.eval()(images[:2]), self._objective.weight, *self._backbone.state_dict().values()]
        if not all(tensor.float().square().sum().isfinite() for tensor in tensors):
            raise DivergenceError("The network's weights or outputs became NaN or infinite")

    def get_state(self) -> dict[str, Any]:
        """Return the checkpoint's entries for the classifier, the optimizers and the gradient scaler."""
        optimizers = [optimizer.state_dict() for optimizer in self._optimizers]
        return {"head": self._objective.state_dict(), "optimizers": optimizers, "scaler": self._scaler.state_dict()}

    def load_state(self, checkpoint: dict[str, Any]) -> None:
        """Restore a checkpoint that was saved during the current stage."""
        self._backbone.load_state_dict(checkpoint["state_dict"])
        self._objective.load_state_dict(checkpoint["head"])
        for optimizer, state in zip(self._optimizers, checkpoint["optimizers"], strict=True):
            optimizer.load_state_dict(state)
        if checkpoint["scaler"]:
            self._scaler.load_state_dict(checkpoint["scaler"])

    def _convert_crops(self, crops: np.ndarray) -> Tensor:
        return torch.from_numpy(crops).to(self._context.device) / 255

    def _update_weights(self, loss: Tensor, learning_rate: float) -> None:
        self._scaler.scale(loss).backward()
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        parameters = [*self._backbone.parameters(), self._objective.weight]
        gradient_norm = torch.nn.utils.clip_grad_norm_(parameters, self._stage.clip)
        # Gradients routinely overflow in float16, and the scaler skips those steps.
        if not loss.isfinite() or not (self._scaler.is_enabled() or gradient_norm.isfinite()):
            raise DivergenceError("The loss or its gradient became NaN or infinite")
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()
