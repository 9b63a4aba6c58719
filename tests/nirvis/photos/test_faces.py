from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from nirvis.errors import InputError
from nirvis.heads.reconstruction.portrait import crop_portrait, validate_face
from nirvis.io.photo_reader import read_photo
from nirvis.optics.camera import make_axis_rotation
from nirvis.photos.faces import DetectedFace, detect_face, get_five_landmarks, locate_face

PATH = Path("photo.jpg")


def detect_in_image(image):
    return detect_face(np.asarray(image), PATH)


def detect_landmarks(image):
    return get_five_landmarks(detect_in_image(image).points)


def test_landmarks_are_located_in_a_portrait(hopper, hopper_points):
    assert detect_landmarks(hopper) == pytest.approx(hopper_points, abs=7)


def test_face_is_detected_in_a_tight_dark_grey_crop(hopper, hopper_points):
    crop = hopper.crop((180, 150, 350, 330)).convert("L").point(lambda value: value // 6).convert("RGB")
    assert detect_landmarks(crop) == pytest.approx(hopper_points - (180, 150), abs=8)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_face_is_detected_in_a_rotated_photo(hopper, hopper_points, degrees):
    x, y = hopper_points.T
    expected = {90: np.c_[y, 511 - x], 180: np.c_[511 - x, 599 - y], 270: np.c_[599 - y, x]}[degrees]
    assert detect_landmarks(hopper.rotate(degrees, expand=True)) == pytest.approx(expected, abs=8)


@pytest.mark.parametrize("subject", ["s1", "s5", "s12"])
def test_upside_down_photo_gives_the_landmarks_of_the_upright_one(samples, subject):
    portrait = cv2.resize(read_photo(samples / "orl" / subject / "1.pgm"), None, fx=3, fy=3)
    photo = cv2.copyMakeBorder(portrait, 72, 72, 182, 182, cv2.BORDER_REPLICATE)
    inverted_landmarks = detect_landmarks(cv2.rotate(photo, cv2.ROTATE_180))
    assert (639, 479) - inverted_landmarks == pytest.approx(detect_landmarks(photo), abs=6)


def test_orientation_of_a_dim_bearded_face_is_correct():
    """Face Mesh alone scores the upside-down fit to this render higher. The expected points are from nirvis 0.3.0."""
    image = Image.open(Path(__file__).with_name("dim_bearded_face.png"))
    expected = np.array([[76, 90], [111, 90], [103, 117], [79, 138], [110, 135]])
    assert detect_landmarks(image) == pytest.approx(expected, abs=5)
    # The eyes alone determine the orientation. In the inverted image, Face Mesh places the mouth on the moustache.
    assert detect_landmarks(image.rotate(180))[:2] == pytest.approx(191 - expected[:2], abs=5)


def test_small_face_is_detected_in_a_large_photo(hopper, hopper_points):
    scene = Image.new("RGB", (4000, 3000), (90, 110, 90))
    scene.paste(hopper.reduce(2), (2900, 700))
    assert detect_landmarks(scene) - (2900, 700) == pytest.approx(hopper_points / 2, abs=5)


def test_larger_of_two_faces_is_used(hopper, hopper_points):
    scene = Image.new("RGB", (800, 600))
    scene.paste(hopper.reduce(2), (0, 100))
    scene.paste(hopper, (280, 0))
    face = detect_in_image(scene)
    assert face.other_face_count == 1
    assert get_five_landmarks(face.points) - (280, 0) == pytest.approx(hopper_points, abs=7)


def test_photo_without_a_face_is_rejected(hopper):
    with pytest.raises(InputError, match=r"No face was detected in photo\.jpg"):
        detect_in_image(hopper.crop((0, 0, 140, 400)))


def test_small_or_strongly_rotated_face_is_rejected_for_a_head(hopper):
    face = detect_in_image(hopper)
    validate_face(face, PATH)
    with pytest.raises(InputError, match="too small"):
        validate_face(detect_in_image(hopper.reduce(6)), PATH)
    with pytest.raises(InputError, match="55°"):
        validate_face(DetectedFace(face.points @ make_axis_rotation(1, 70)), PATH)


def test_sepia_photo_is_classified_as_grey(hopper):
    face, grey = detect_in_image(hopper), np.asarray(hopper.convert("L"))[..., None]
    assert not crop_portrait(np.asarray(hopper), face).is_grayscale
    assert crop_portrait(np.uint8(grey * (1, 0.85, 0.65)), face).is_grayscale


@pytest.mark.parametrize(("person", "side"), [("004", "right"), ("019", "left"), ("043", "left")])
def test_profile_is_located_for_alignment_and_rejected_for_a_head(samples, person, side):
    photo = read_photo(samples / "london" / person / f"smiling_{side}_profile.jpg")
    eye, _, nose, mouth, _ = locate_face(photo, PATH).landmarks
    assert eye[1] < nose[1] < mouth[1]
    assert 0.1 < (mouth[1] - eye[1]) / len(photo) < 0.2
    assert (nose[0] > eye[0] > photo.shape[1] / 2) if side == "right" else (nose[0] < eye[0] < photo.shape[1] / 2)
    with pytest.raises(InputError, match="in profile"):
        detect_face(photo, PATH)
