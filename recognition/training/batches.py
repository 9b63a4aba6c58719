"""Batch sampling. A batch depends only on the seed and the step, which makes a resumed run exact."""

import functools
import math

import numpy as np

from nirvis.dataset.image_records import Identity

from .recipe import Stage


class SampleIndex:
    """A flat index of the training images. Each identity's images are consecutive, VIS first.

    `records` and `labels` have one element per image, and the other arrays have one per identity.
    """

    def __init__(self, identities: list[Identity]) -> None:
        self.records = [
            record for identity in identities for record in identity.get_images("vis") + identity.get_images("nir")
        ]
        self.image_counts = np.array([len(identity.images) for identity in identities])
        self.vis_counts = np.array([len(identity.get_images("vis")) for identity in identities])
        self.offsets = self.image_counts.cumsum() - self.image_counts
        self.labels = np.repeat(np.arange(len(identities)), self.image_counts)
        self.is_rendered = np.array([identity.is_rendered for identity in identities])
        self.has_both_spectra = (self.vis_counts > 0) & (self.vis_counts < self.image_counts)


class BatchSampler:
    """Maps a stage's steps to arrays of image indices.

    With `stage.shots` = K > 0, a batch has P distinct identities, each with K NIR and then K VIS images. An epoch then
    consists of rounds in which every identity occurs once. With K = 0, the images are shuffled. A stage with fewer
    than two identities has no steps.
    """

    def __init__(self, index: SampleIndex, stage: Stage, seed: tuple[int, ...]) -> None:
        self._index, self._shot_count, self._seed = index, stage.shots, seed
        self._labels = np.flatnonzero(index.is_rendered | (stage.data == "all"))
        image_count = int(index.image_counts[self._labels].sum())
        if len(self._labels) < 2:
            self.batch_size = self.steps_per_epoch = 0
        elif stage.shots:
            images_per_round = 2 * stage.shots * len(self._labels)
            self.batch_size = min(stage.batch_size, images_per_round)
            self._round_count = math.ceil(image_count / images_per_round)
            self.steps_per_epoch = self._round_count * math.ceil(images_per_round / self.batch_size)
        else:
            self.batch_size = min(stage.batch_size, image_count)
            self.steps_per_epoch = math.ceil(image_count / self.batch_size)
        self.step_count = self.steps_per_epoch and (stage.steps or stage.epochs * self.steps_per_epoch)
        self._get_epoch = functools.lru_cache(2)(self._sample_epoch)  # two, because the loader prefetches a step

    def __getitem__(self, step: int) -> np.ndarray:
        epoch, batch_index = divmod(step, self.steps_per_epoch)
        return self._get_epoch(epoch)[batch_index]

    def _sample_epoch(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([*self._seed, epoch])
        indices = self._sample_rounds(rng) if self._shot_count else self._shuffle_images(rng)
        return indices.reshape(-1, self.batch_size)

    def _shuffle_images(self, rng: np.random.Generator) -> np.ndarray:
        indices = np.flatnonzero(np.isin(self._index.labels, self._labels))
        return np.resize(rng.permutation(indices), self.steps_per_epoch * self.batch_size)

    def _sample_rounds(self, rng: np.random.Generator) -> np.ndarray:
        """Return (rounds, identities, 2K) indices. A round's last batch is padded with identities from its first."""
        rounds = np.stack([self._sample_identity_images(label, rng) for label in self._labels], axis=1)
        padded_count = self.steps_per_epoch // self._round_count * self.batch_size // (2 * self._shot_count)
        return np.stack([groups[np.resize(rng.permutation(len(self._labels)), padded_count)] for groups in rounds])

    def _sample_identity_images(self, label: int, rng: np.random.Generator) -> np.ndarray:
        """Return (rounds, 2K) indices. An identity with one spectrum fills both halves from that spectrum."""
        index = self._index
        offset, image_count, vis_count = index.offsets[label], index.image_counts[label], index.vis_counts[label]
        if not index.has_both_spectra[label]:
            return offset + np.resize(rng.permutation(image_count), (self._round_count, 2 * self._shot_count))
        nir_count, vis_order = image_count - vis_count, rng.permutation(vis_count)
        nir_order = vis_order if nir_count == vis_count else rng.permutation(nir_count)  # PMSE needs aligned pairs
        shape = (self._round_count, self._shot_count)
        return offset + np.hstack([np.resize(vis_count + nir_order, shape), np.resize(vis_order, shape)])
