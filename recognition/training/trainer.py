"""The training loop, from the first step or the last checkpoint to the end of the last stage."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nirvis.config.spec import SPECTRA
from nirvis.dataset.image_records import Identity
from nirvis.errors import InputError, StorageError
from recognition.console import create_progress_bar, log_message
from recognition.embedding import Embedder
from recognition.errors import DivergenceError
from recognition.evaluation.results import evaluate_split
from recognition.evaluation.splits import EvaluationSplit, make_dataset_split
from recognition.models import BACKBONES
from recognition.models.model import Model

from .batches import BatchSampler, SampleIndex
from .distributed import DistributedContext
from .initial_model import InitialModel
from .learner import Learner
from .loader import BatchLoader
from .optimizers import compute_learning_rate
from .recipe import Recipe
from .run_directory import RunDirectory
from .split import split_identities

_LOG_INTERVAL_STEPS = 10
_MAX_VALIDATION_IMAGES = 11  # per identity and spectrum: one gallery shot and ten probe shots
_BATCH_SEED, _STEP_SEED = 0, 1  # separate the random streams that derive from the recipe's seed


class Trainer:
    """One training run.

    Args:
        recipe: the run's settings.
        datasets: the identities of each `--data`, for training and validation.
        output_directory: the run directory. A run in it is resumed.
        initial_model: the model to fine-tune, or None for a new `recipe.backbone`.
        context: this process's device and rank.

    Raises:
        InputError: the initial model is invalid, the recipe has no steps on this data, or training would overwrite a
            file in `output_directory` that it did not write.
    """

    def __init__(
        self,
        recipe: Recipe,
        datasets: list[list[Identity]],
        output_directory: Path,
        initial_model: InitialModel | None,
        context: DistributedContext,
    ) -> None:
        torch.manual_seed(recipe.seed)
        torch.backends.cudnn.deterministic = True
        self._recipe, self._context = recipe, context
        self.run_directory = RunDirectory(output_directory, context.is_main_process)
        self.model = _create_initial_model(recipe, initial_model)
        initial_backbone = self.model.backbone
        split_version = context.broadcast_object(self.run_directory.read_split_version())
        self._split = split_identities(datasets, recipe, self.model.training_hashes, split_version)
        self.model.training_hashes = self._split.training_hashes
        self._settings = {
            "recipe": recipe.model_dump(),
            "stage_order": list(recipe.stages),
            "init": initial_model and initial_model.compute_fingerprint(),
            "training_data": self._split.class_fingerprint,
            "training_images": self._split.image_fingerprint,
            "split_version": split_version,
        }
        if context.broadcast_object(self._settings) != self._settings:
            raise InputError(
                f"The process of rank {context.rank} has other images, settings or --init than that of rank 0. "
                "Copy the same files to every machine, and pass the same options."
            )
        if initial_model and (saved := context.broadcast_object(self.run_directory.read_network(self._settings))):
            self.model.backbone = saved  # an earlier version may have translated an ONNX file to other tensors
        index, backbone = SampleIndex(self._split.training), self.model.backbone
        self._samplers = {
            name: BatchSampler(index, stage, (recipe.seed, _BATCH_SEED, stage_index))
            for stage_index, (name, stage) in enumerate(recipe.stages.items())
        }
        self._total_step_count = sum(sampler.step_count for sampler in self._samplers.values())
        if not self._total_step_count:
            raise InputError("The recipe has no steps on this data. Check each stage's `epochs` and `data`.")
        on_error = self.run_directory.log_skipped_image
        self._loader = BatchLoader(
            index.records, backbone.channel_count, backbone.input_size, recipe.cache_mb, on_error
        )
        self._learner = Learner(backbone, initial_backbone, index, recipe, context)
        self._validation_split: EvaluationSplit | None = None
        self._global_step = 0
        self._history: list[dict[str, Any]] = []  # the rows of metrics.csv
        self._epoch_sums: dict[str, float] = {}

    def train(self, metadata: dict[str, Any]) -> None:
        """Run the remaining steps. `metadata` is written to `settings.json`, and may change when the run resumes.

        Raises:
            DivergenceError: a value became NaN or infinite. The last checkpoint is intact.
            InputError: the directory contains a different run, or the GPU ran out of memory.
            StorageError: a file cannot be written. The last checkpoint is intact.
        """
        metadata = metadata | {"validation_people": [identity.name for identity in self._split.validation]}
        with self.run_directory.open_run(self._settings, metadata) as local_checkpoint:
            checkpoint = self._context.broadcast_object(local_checkpoint)
            self._log_once(
                f"Training {self.model.architecture} on {self._context.device.type}: "
                f"{len(self._split.training)} identities for training, {len(self._split.validation)} for validation."
            )
            if names := self._split.ambiguous_names:
                self._log_once(
                    f"{len(names)} identities, such as {names[0]}, have an image, an origin or a name in common with "
                    "another. They are separate classes, and are not used for validation. If equal names in different "
                    "datasets are the same person, pass --set shared_names=merge."
                )
            if checkpoint:
                self._global_step, self._history = checkpoint["step"], checkpoint["history"]
                self._epoch_sums = checkpoint["sums"]
                self._log_once(f"Resuming after step {self._global_step} of {self._total_step_count}.")
            elif self._settings["init"]:
                self._learner.imprint_classifier(self._loader)
            was_finished = self._global_step >= self._total_step_count
            if self._context.is_main_process:
                self._validation_split = self._make_validation_split()
            try:
                self._run_stages(checkpoint)
            except DivergenceError as error:
                model_path = self.run_directory.model_path
                outcome = f"{model_path} is the last finite model" if model_path.exists() else "Nothing was saved"
                raise DivergenceError(
                    f"{error} near step {self._global_step + 1}. {outcome}. Train again with a lower lr or clip."
                ) from None
            except StorageError as error:
                raise StorageError(f"{error} Fix that and run the same command again: it resumes.") from None
            except torch.OutOfMemoryError:
                raise InputError("The GPU ran out of memory. Use more GPUs, or a smaller --set batch_size=N.") from None
            if was_finished and self._context.is_main_process:
                self.run_directory.restore_outputs(self.model, self._history)

    def _run_stages(self, checkpoint: dict[str, Any] | None) -> None:
        stage_offset = 0
        for name, sampler in self._samplers.items():
            stage = self._recipe.stages[name]
            if stage.epochs and not sampler.steps_per_epoch:
                self._log_once(f"Skipping stage {name}: it needs at least 2 rendered identities.")
            self._learner.start_stage(stage)
            if checkpoint and checkpoint["stage"] == name:
                self._learner.load_state(checkpoint)
            if self._global_step < stage_offset + sampler.step_count:
                self._run_stage(name, self._global_step - stage_offset)
            stage_offset += sampler.step_count

    def _run_stage(self, name: str, first_step: int) -> None:
        stage, sampler = self._recipe.stages[name], self._samplers[name]
        rows, steps = self._context.get_local_rows(sampler.batch_size), range(first_step, sampler.step_count)
        batches = self._loader.load_batches(sampler[step][rows] for step in steps)
        with create_progress_bar(self._context.is_main_process) as progress:
            task = progress.add_task(name, total=self._total_step_count, completed=self._global_step)
            start_time = time.perf_counter()
            for step, (crops, valid_mask) in zip(steps, batches, strict=True):
                rng = np.random.default_rng([self._recipe.seed, _STEP_SEED, self._global_step])
                images = self._learner.prepare_images(crops, sampler.batch_size, rng)
                loading_s = time.perf_counter() - start_time
                epoch = step // sampler.steps_per_epoch
                learning_rate = compute_learning_rate(stage, step, sampler.step_count, epoch)
                metrics = self._learner.train_step(images, valid_mask, sampler[step], learning_rate, step, rng)
                self._record_step(metrics, learning_rate, loading_s, time.perf_counter() - start_time)
                description = f"{name}, epoch {epoch + 1}, loss {metrics['loss']:.2f}"
                progress.update(task, completed=self._global_step, description=description)

                is_epoch_end = (step + 1) % sampler.steps_per_epoch == 0 or step + 1 == sampler.step_count
                is_checkpoint_due = is_epoch_end or self._global_step % self._recipe.checkpoint_steps == 0
                if is_checkpoint_due and self._context.is_main_process:
                    self._learner.check_finite(images)
                    if is_epoch_end:
                        self._finish_epoch(name, epoch + 1, list(metrics))
                    self._save_checkpoint(name)
                start_time = time.perf_counter()

    def _record_step(self, metrics: dict[str, float], learning_rate: float, loading_s: float, total_s: float) -> None:
        self._global_step += 1
        increments = {**metrics, "steps": 1, "loading": loading_s, "seconds": total_s}
        self._epoch_sums = {key: self._epoch_sums.get(key, 0) + value for key, value in increments.items()}
        if self._global_step % _LOG_INTERVAL_STEPS == 0:
            self.run_directory.log_scalars(self._global_step, "step", {**metrics, "lr": learning_rate})

    def _finish_epoch(self, stage_name: str, epoch: int, metric_names: list[str]) -> None:
        sums, self._epoch_sums = self._epoch_sums, {}
        metrics = {name: sums[name] / sums["steps"] for name in metric_names}
        metrics["images_per_s"] = sums["steps"] * self._samplers[stage_name].batch_size / sums["seconds"]
        metrics["loading_share"] = sums["loading"] / sums["seconds"]
        message = f"{stage_name}, epoch {epoch}: loss {metrics['loss']:.3f}, accuracy {metrics['accuracy']:.1%}"
        if self._validation_split:
            embedder = Embedder(self.model.backbone, self._context.device)
            validation = evaluate_split(self._validation_split, embedder).scores.metrics
            metrics["validation_rank1"] = validation["rank1"]
            for far, rate in validation["vr_at_far"].items():
                if rate is not None:
                    metrics[f"validation_vr_{far}"] = rate
            message += f", validation Rank-1 {validation['rank1']:.1%}"
        self._history.append({"stage": stage_name, "epoch": epoch, "step": self._global_step, **metrics})
        self.run_directory.log_scalars(self._global_step, "epoch", metrics)
        log_message(f"{message}, {metrics['images_per_s']:.0f} images/s")

    def _save_checkpoint(self, stage_name: str) -> None:
        training_state = {
            "stage": stage_name,
            "step": self._global_step,
            "history": self._history,
            "sums": self._epoch_sums,
            "settings": self._settings,
            **self._learner.get_state(),
        }
        self.run_directory.save_checkpoint(self.model, training_state)

    def _make_validation_split(self) -> EvaluationSplit | None:
        identities = []
        for identity in self._split.validation:
            readable_records = [
                record
                for spectrum in SPECTRA
                for record in identity.get_images(spectrum)[:_MAX_VALIDATION_IMAGES]
                if self._loader.try_read_crop(record) is not None
            ]
            identities.append(dataclasses.replace(identity, images=readable_records))
        try:
            return make_dataset_split(identities)
        except InputError:  # there is no validation set, or too few of its images are readable
            return None

    def _log_once(self, message: str) -> None:
        if self._context.is_main_process:
            log_message(message)


def _create_initial_model(recipe: Recipe, initial_model: InitialModel | None) -> Model:
    if initial_model:
        return initial_model.load_model()
    if recipe.backbone == "init":
        raise InputError('The recipe has backbone = "init", which requires an initial model. Pass one with --init.')
    return Model(recipe.backbone, BACKBONES[recipe.backbone](recipe.size))
