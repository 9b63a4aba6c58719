"""The quality metrics for generated data of Miao et al., Tables 1 and 2."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from nirvis.config.spec import SPECTRA, Spectrum
from nirvis.dataset.image_records import Identity, ImageRecord
from recognition.data.crops import read_crop
from recognition.embedding import Embedder

from .metrics import compute_frechet_distance

_MIN_MSE = 1e-10  # identical images have infinite PSNR, and count as 100 dB

type Metrics = dict[str, float | None]  # None if the data has no images for that metric


def sample_identities(identities: list[Identity], max_identities: int, max_shots: int) -> list[Identity]:
    """Return a deterministic sample of `max_identities` identities with `max_shots` images per spectrum, at most."""
    sampled_identities = []
    for label in sorted(np.random.default_rng(0).permutation(len(identities))[:max_identities]):
        sampled_records = []
        for spectrum in SPECTRA:
            records = [record for record in identities[label].get_images(spectrum) if record.detected]
            order = np.random.default_rng(label).permutation(len(records))  # one seed for both spectra keeps the pairs
            sampled_records += [records[index] for index in sorted(order[:max_shots])]
        sampled_identities.append(dataclasses.replace(identities[label], images=sampled_records))
    return sampled_identities


def compute_similarities(identities: list[Identity], embedder: Embedder) -> Metrics:
    """Return the mean cosines MS, between one identity's NIR and VIS images, and MIS, between identities."""
    embedder.embed_records(record for identity in identities for record in identity.images)  # in full batches
    embeddings = {
        spectrum: [embedder.embed_records(identity.get_images(spectrum)).astype(float) for identity in identities]
        for spectrum in SPECTRA
    }
    paired_cosines, unpaired_cosines = [], []
    for identity, nir, vis in zip(identities, embeddings["nir"], embeddings["vis"], strict=True):
        is_same_shot = np.eye(len(nir), len(vis), dtype=bool) & identity.is_rendered
        cosines = nir @ vis.T
        paired_cosines += cosines[is_same_shot].tolist()
        unpaired_cosines += cosines[~is_same_shot].tolist()
    return {
        "ms_1v1": _compute_mean(paired_cosines),
        "ms_1vn": _compute_mean(unpaired_cosines),
        "mis_vis_vis": _compute_mean_impostor_cosine(embeddings["vis"], embeddings["vis"]),
        "mis_nir_vis": _compute_mean_impostor_cosine(embeddings["nir"], embeddings["vis"]),
    }


def compute_fid(identities: list[Identity], reference: list[Identity], embedder: Embedder) -> Metrics:
    """Return the FID in the model's embedding space, for each spectrum that both sets have and for their union."""

    def embed_spectra(group: list[Identity], spectra: Sequence[Spectrum]) -> np.ndarray:
        records = (record for identity in group for record in identity.images if record.spectrum in spectra)
        return embedder.embed_records(records)

    def compute_distance(spectra: Sequence[Spectrum]) -> float:
        return compute_frechet_distance(embed_spectra(identities, spectra), embed_spectra(reference, spectra))

    common_spectra = [
        spectrum
        for spectrum in SPECTRA
        if all(len(embed_spectra(group, [spectrum])) > 1 for group in (identities, reference))
    ]
    metrics: Metrics = {"fid": compute_distance(common_spectra) if common_spectra else None}
    for spectrum in SPECTRA:
        metrics[f"fid_{spectrum}"] = compute_distance([spectrum]) if spectrum in common_spectra else None
    return metrics


def compute_pixel_errors(identities: list[Identity], reference: list[Identity]) -> Metrics:
    """Return the mean MSE and PSNR, on values in [0, 1], of the images whose identity, spectrum and shot match."""
    errors: dict[Spectrum, list[float]] = {spectrum: [] for spectrum in SPECTRA}
    reference_by_name = {identity.name: identity for identity in reference}
    for identity in identities:
        counterpart = reference_by_name.get(identity.name)
        # Identities generated from different seeds have the same names, but different keys.
        if counterpart is None or (identity.key and counterpart.key and identity.key != counterpart.key):
            continue
        reference_records = {(record.spectrum, record.shot): record for record in counterpart.images if record.detected}
        for record in identity.images:
            if reference_record := reference_records.get((record.spectrum, record.shot)):
                errors[record.spectrum].append(_compute_mse(record, reference_record))
    metrics: Metrics = {}
    for suffix, values in (("", errors["vis"] + errors["nir"]), ("_vis", errors["vis"]), ("_nir", errors["nir"])):
        metrics[f"matching_images{suffix}"] = len(values)
        metrics[f"mse{suffix}"] = _compute_mean(values)
        metrics[f"psnr{suffix}"] = _compute_mean([-10 * math.log10(max(mse, _MIN_MSE)) for mse in values])
    return metrics


def _compute_mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _compute_mean_impostor_cosine(groups_a: list[np.ndarray], groups_b: list[np.ndarray]) -> float | None:
    """Average over all pairs of different identities. The sum over pairs is a product of sums, so this is linear."""
    sums_a, sums_b = np.array([group.sum(0) for group in groups_a]), np.array([group.sum(0) for group in groups_b])
    counts_a, counts_b = np.array(list(map(len, groups_a))), np.array(list(map(len, groups_b)))
    pair_count = counts_a.sum() * counts_b.sum() - counts_a @ counts_b
    cosine_sum = sums_a.sum(0) @ sums_b.sum(0) - (sums_a * sums_b).sum()
    return float(cosine_sum / pair_count) if pair_count else None


def _compute_mse(record: ImageRecord, reference_record: ImageRecord) -> float:
    reference_crop = read_crop(reference_record, channel_count=3)
    crop = read_crop(record, channel_count=3, size=reference_crop.shape[1])
    return float(np.square((crop.astype(float) - reference_crop) / 255).mean())
