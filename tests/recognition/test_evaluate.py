import json
import shutil

import cv2
import numpy as np
import pytest

from recognition import load_model
from recognition.data.sources import read_identities
from recognition.evaluate import evaluate_model
from recognition.evaluation.report_directory import select_report_directory
from recognition.evaluation.splits import make_dataset_split
from tests.support.pattern_datasets import write_pattern_dataset


def test_rendered_probes_exclude_the_gallery_shot(dataset):
    split = make_dataset_split(read_identities(dataset))
    assert {(record.spectrum, record.shot) for record in split.gallery} == {("vis", "000")}
    assert {(record.spectrum, record.shot) for record in split.probes} == {("nir", "001"), ("nir", "002")}


def test_vis_only_photos_are_matched_against_each_other(model_path, run_cli, tmp_path):
    photos = write_pattern_dataset(tmp_path / "photos", is_rendered=False, spectra=["vis"])
    (photos / "identities/000001/vis/002.png").unlink()
    (photos / "no_face.json").write_text('{"format": 1, "files": ["identities/000001/vis/002.png"]}')
    summary = run_cli(evaluate_model, model_path, "--data", photos, "--json", "--no-report").parse_json()
    assert (summary["comparison"], summary["rank1"]) == ("VIS probes against a VIS gallery", 11 / 12)


@pytest.mark.parametrize("missing_path", ["000002/nir/001.png", "000002/vis"])
def test_missing_rendered_image_is_an_error(missing_path, dataset, model_path, run_cli, tmp_path):
    (dataset / "identities" / missing_path).rename(tmp_path / "moved")
    result = run_cli(evaluate_model, model_path, "--data", dataset)
    assert result.exit_code == 2
    assert missing_path in result.stderr


def test_report_is_self_contained_and_has_plots_and_groups(dataset, model_path, run_cli, tmp_path):
    assert "too few" in run_cli(evaluate_model, model_path, "--data", dataset, "--out", tmp_path / "out").stdout
    page = (tmp_path / "out/report.html").read_text()
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 3
    assert all(text in page for text in ("Skin tone", "&lt;b&gt;", "female", "45 to 59"))
    age_groups = json.loads((tmp_path / "out/results.json").read_text())["groups"]["age"]
    assert [group["people"] for group in age_groups.values()] == [2, 3, 1]


@pytest.mark.parametrize(("name", "content"), [("results.json", '{"format": 1}'), ("report.html", "<p>Notes</p>")])
def test_file_of_the_user_is_not_overwritten(name, content, dataset, model_path, run_cli, tmp_path):
    (tmp_path / name).write_text(content)
    result = run_cli(evaluate_model, model_path, "--data", dataset, "--out", tmp_path)
    assert result.exit_code == 2
    assert name in result.stderr
    assert (tmp_path / name).read_text() == content


def test_report_is_replaced_only_by_the_same_model_and_data(dataset, model_path, run_cli, tmp_path, monkeypatch):
    other_model_path, directory = shutil.copy(model_path, tmp_path / "checkpoint.pt"), tmp_path / "evaluation"
    for path in (model_path, other_model_path):
        assert run_cli(evaluate_model, path, "--data", dataset).exit_code == 0
    models = {path.parent.name: json.loads(path.read_text())["model"] for path in directory.glob("*/results.json")}
    assert models == {"data": str(model_path), "data-checkpoint": str(other_model_path)}

    result = run_cli(evaluate_model, other_model_path, "--data", dataset, "--out", directory / "data")
    assert result.exit_code == 2
    assert f"is the report of {model_path}" in result.stderr
    assert select_report_directory(model_path, tmp_path / "other/data") == directory / "data-model"
    monkeypatch.chdir(tmp_path)
    assert select_report_directory(model_path, dataset.relative_to(tmp_path)) == directory / "data"


def test_copy_of_the_gallery_image_is_not_a_probe(model_path, run_cli, tmp_path):
    photos = write_pattern_dataset(tmp_path / "photos", is_rendered=False, spectra=["vis"])
    shutil.copy(photos / "identities/000001/vis/000.png", photos / "identities/000001/vis/copy.png")
    result = run_cli(evaluate_model, model_path, "--data", photos, "--json", "--no-report")
    assert result.parse_json()["folds"][0]["probes"] == 12
    assert "copy.png" in result.stderr


@pytest.mark.parametrize(
    ("is_rendered", "source", "destination", "message"),
    [
        (False, "000001/vis", "000001/nir", "are identical"),
        (False, "000001", "copy", "are identical"),
        (True, "000001", "copy", "rendered from one head"),
    ],
)
def test_copied_spectrum_or_identity_is_rejected(
    is_rendered, source, destination, message, model_path, run_cli, tmp_path
):
    root = write_pattern_dataset(tmp_path / "data", is_rendered=is_rendered)
    shutil.copytree(root / "identities" / source, root / "identities" / destination, dirs_exist_ok=True)
    result = run_cli(evaluate_model, model_path, "--data", root)
    assert result.exit_code == 2
    assert message in result.stderr


def test_printed_threshold_gives_the_far_and_accessories_have_groups(model_path, run_cli, tmp_path):
    root = write_pattern_dataset(tmp_path / "data", identity_count=12)
    for path in sorted(root.glob("identities/*/shots.json"))[:3]:
        record = json.loads(path.read_text())
        record["shots"][1]["look"] = {"accessories": ["cap", "medical_mask"]}
        path.write_text(json.dumps(record))
    summary = run_cli(evaluate_model, model_path, "--data", root, "--json", "--no-report").parse_json()
    groups = summary["groups"]["accessory"]
    assert {name: group["probes"] for name, group in groups.items()} == {"none": 21, "cap": 3, "medical_mask": 3}

    def embed_images(pattern):
        return load_model(model_path).embed_images([cv2.imread(str(path)) for path in sorted(root.glob(pattern))])

    cosines = embed_images("*/*/nir/00[12].png") @ embed_images("*/*/vis/000.png").T
    impostor_cosines = np.sort(cosines[np.arange(24)[:, None] // 2 != np.arange(12)])
    assert summary["threshold_at_far"]["0.01"] == pytest.approx(impostor_cosines[-3], abs=1e-6)  # 2 of 264 exceed it
    assert f"{impostor_cosines[-3]:.4f}" in run_cli(evaluate_model, model_path, "--data", root, "--no-report").stdout
