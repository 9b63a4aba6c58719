import cv2
import numpy as np
import pytest
from matplotlib import cbook

from nirvis.io.cache import get_cache_directory
from recognition import load_model
from recognition.data.crops import read_crop
from recognition.evaluation import decisions
from recognition.evaluation.ranking import load_face
from recognition.models.thresholds import Thresholds
from recognition.verify import verify_photos

USER_CACHE_DIRECTORY = get_cache_directory()  # it has the face detector, which each test's own cache would download


def get_image_path(dataset, identity, spectrum="vis", shot=0):
    return dataset / f"identities/{identity:06}/{spectrum}/{shot:03}.png"


def test_decision_uses_the_stored_threshold_of_the_two_spectra(dataset, model_path, run_cli, tmp_path):
    model, colour_path = load_model(model_path), tmp_path / "colour.png"
    model.thresholds = {
        "nir-nir": Thresholds("grey pairs", 10**5, {1e-2: -1, 1e-4: 0.9, 1e-5: 1}),
        "nir-vis": Thresholds("mixed pairs", 10**4, {1e-4: 0.5}),
    }
    model.save(model_path)
    first, second = get_image_path(dataset, 0, "nir"), get_image_path(dataset, 0, "nir", 1)
    for options, expected in (([], (0.9, True)), (["--far", 3e-5], (1, False)), (["--threshold", 0.2], (0.2, True))):
        result = run_cli(verify_photos, model_path, first, second, *options, "--json").parse_json()
        assert (result["threshold"], result["same_person"]) == expected
    cv2.imwrite(str(colour_path), cv2.imread(str(first)) // np.array([1, 2, 3], np.uint8))
    assert "NIR-VIS pairs of mixed pairs" in run_cli(verify_photos, model_path, colour_path, second).stdout


def test_model_without_thresholds_is_measured_once_on_generated_people(dataset, model_path, run_cli, monkeypatch):
    monkeypatch.setattr(decisions, "_MIN_IDENTITY_COUNT", 2)
    paths = get_image_path(dataset, 0, "nir"), get_image_path(dataset, 1, "nir")
    first, second = (run_cli(verify_photos, model_path, *paths, "--far", 0.1, "--json") for _ in range(2))
    assert first.parse_json() == second.parse_json()
    assert first.parse_json()["threshold_source"] == "15 NIR-NIR pairs of 6 generated people"
    assert ("Measuring" in first.stderr, "Measuring" in second.stderr) == (True, False)
    assert "that of generated people" in second.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--far", 1e-4, "--threshold", 0.3], "Pass one of them"),
        (["--far", 0], "--far must be"),
        (["--threshold", "nan"], "--threshold must be"),
        (["--far", 1e-9], "pass --threshold"),
    ],
)
def test_invalid_decision_options_are_rejected(options, message, dataset, model_path, run_cli):
    result = run_cli(verify_photos, model_path, get_image_path(dataset, 0), get_image_path(dataset, 1), *options)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_ordinary_photo_is_aligned(tmp_path, monkeypatch):
    pytest.importorskip("tflite")
    monkeypatch.setenv("XDG_CACHE_HOME", str(USER_CACHE_DIRECTORY.parent))
    photo = cv2.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    cv2.imwrite(str(tmp_path / "a.png"), photo)
    cv2.imwrite(
        str(tmp_path / "b.png"), cv2.warpAffine(photo, cv2.getRotationMatrix2D((200, 300), 15, 0.6), (480, 480))
    )
    first, second = (read_crop(load_face(tmp_path / name, None, None), 1, 32) for name in ("a.png", "b.png"))
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.95
