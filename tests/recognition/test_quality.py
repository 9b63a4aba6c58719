import itertools
import shutil

import cv2
import numpy as np
import pytest

from recognition import load_model
from recognition.data.identity_hashes import hash_origin_keys
from recognition.data.sources import read_identities
from recognition.quality import measure_quality
from tests.support.pattern_datasets import write_pattern_dataset


def test_ms_and_mis_are_mean_cosines_over_their_pairs(model_path, run_cli, tmp_path):
    root, model = write_pattern_dataset(tmp_path / "data", identity_count=3, shot_count=2), load_model(model_path)
    embeddings = {
        path.parts[-3:]: model.embed_images(cv2.imread(str(path))[None])[0] for path in root.glob("identities/*/*/*")
    }
    cosines = {"ms_1v1": [], "ms_1vn": [], "mis_vis_vis": [], "mis_nir_vis": []}
    for probe, gallery in itertools.product(embeddings, repeat=2):
        (probe_name, probe_spectrum, probe_shot), (gallery_name, gallery_spectrum, gallery_shot) = probe, gallery
        cosine = embeddings[probe] @ embeddings[gallery]
        if gallery_spectrum == "vis" and probe_name != gallery_name:
            cosines[f"mis_{probe_spectrum}_vis"].append(cosine)
        elif (probe_spectrum, gallery_spectrum) == ("nir", "vis"):
            cosines["ms_1v1" if probe_shot == gallery_shot else "ms_1vn"].append(cosine)
    metrics = run_cli(measure_quality, model_path, "--data", root, "--json").parse_json()
    assert metrics == {name: pytest.approx(np.mean(values), abs=2e-6) for name, values in cosines.items()}


def test_pixel_errors_compare_matching_images(dataset, model_path, run_cli, tmp_path):
    brighter = shutil.copytree(dataset, tmp_path / "brighter")
    for path in map(str, brighter.glob("identities/*/nir/*.png")):
        cv2.imwrite(path, cv2.imread(path, cv2.IMREAD_GRAYSCALE) + 5)
    metrics = run_cli(measure_quality, model_path, "--data", dataset, "--real", brighter, "--json").parse_json()
    assert metrics["psnr_nir"] == pytest.approx(20 * np.log10(255 / 5))
    assert (metrics["mse_vis"], metrics["matching_images"]) == (0, 36)
    assert metrics["fid_vis"] == pytest.approx(0, abs=1e-5)


def test_different_identities_with_equal_names_have_no_pixel_errors(dataset, model_path, run_cli, tmp_path):
    reference = write_pattern_dataset(tmp_path / "reference", seed=1)
    metrics = run_cli(measure_quality, model_path, "--data", dataset, "--real", reference, "--json").parse_json()
    assert metrics["psnr"] is None
    assert metrics["fid"] > 0.01


def test_training_identities_are_rejected_or_excluded(dataset, model_path, run_cli, tmp_path):
    model = load_model(model_path)
    model.training_hashes = np.unique(hash_origin_keys(read_identities(dataset)[0]))
    model.save(model_path)
    unseen_dataset = write_pattern_dataset(tmp_path / "unseen", seed=1)
    for options in (["--data", dataset], ["--data", unseen_dataset, "--real", dataset]):
        result = run_cli(measure_quality, model_path, *options)
        assert result.exit_code == 2
        assert "was trained on 1 of the identities" in result.stderr
    options = ["--data", dataset, "--real", dataset, "--unseen", "--json"]
    assert run_cli(measure_quality, model_path, *options).parse_json()["matching_images"] == 30
