import hashlib
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from nirvis.dataset.listing import list_identities
from nirvis.dataset.origins import read_origin_keys
from nirvis.errors import InputError
from nirvis.photos.alignment import AlignmentJob

ARCFACE = [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
# The template, scaled by 3 and rotated by 90 degrees.
MARKER_POINTS = np.rint(3 * np.array(ARCFACE)[:, ::-1] * (-1, 1) + (400, 20)).astype(int)


def write_marker_photos(directory, *files):
    """Write distinct photos with a white square at each landmark, and add them to the landmark list of `directory`."""
    for file in files:
        image = np.zeros((400, 420), np.uint8)
        for x, y in MARKER_POINTS:
            image[y - 5 : y + 6, x - 5 : x + 6] = 255
        image[0, :32] = list(hashlib.sha256(str(directory / file).encode()).digest())
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / file)
    write_landmark_list(directory)


def write_landmark_list(directory):
    coordinates = " ".join(map(str, MARKER_POINTS.ravel()))
    lines = [f"{path.relative_to(directory)} {coordinates}\n" for path in directory.rglob("*.*")]
    directory.with_suffix(".txt").write_text("".join(lines))


def run_alignment(directory, output_directory, spectrum=None, warn=print, **options):
    """Align with the landmark list of `directory`, and return each task's error."""
    job = AlignmentJob(directory, output_directory, spectrum, landmarks_path=directory.with_suffix(".txt"), **options)
    return [result.error for result in job.run(1, warn)]


def list_crops(output_directory):
    return sorted(
        path.relative_to(output_directory / "identities").as_posix() for path in output_directory.rglob("*.png")
    )


def read_record(output_directory, name):
    return json.loads((output_directory / name).read_text())


def convert_to_0_3_records(output_directory):
    """Rewrite the records of crops that were made from marker photos as nirvis 0.3.0 wrote them."""
    stamps, manifest = {}, read_record(output_directory, "dataset.json")
    for target, photo_key in read_record(output_directory, "origins.json")["crops"].items():
        crop_hash = hashlib.sha256((output_directory / target).read_bytes()).digest()
        parameters = f"0.3.0 False False {MARKER_POINTS.astype(float).tolist()}".encode()
        stamps[target] = hashlib.sha256(crop_hash + bytes.fromhex(photo_key[6:]) + parameters).hexdigest()[:16]
    (output_directory / "origins.json").unlink()
    (output_directory / "stamps.json").write_text(json.dumps({"format": 1, "crops": stamps}))
    (output_directory / "dataset.json").write_text(json.dumps(manifest | {"versions": {"nirvis": "0.3.0"}}))


def test_command_writes_a_dataset_and_reports_failed_and_skipped_files(tmp_path, hopper, run_nirvis):
    for file, image in {"ann/a.jpg": hopper, "ann/nir/b.png": hopper, "bo/wall.png": Image.new("L", (99, 99))}.items():
        (tmp_path / "photos" / file).parent.mkdir(parents=True)
        image.save(tmp_path / "photos" / file)
    (tmp_path / "photos/ann/c.dng").touch()
    process = run_nirvis("align", tmp_path / "photos", tmp_path / "out")
    assert process.returncode == 1
    assert f"No face was detected in {tmp_path / 'photos/bo/wall.png'}" in process.stderr
    assert "ann/c.dng" in process.stderr
    identities = list_identities(tmp_path / "out")
    images = {identity.name: sorted((i.spectrum, i.detected) for i in identity.images) for identity in identities}
    assert images == {"ann": [("nir", True), ("vis", True)], "bo": [("vis", False)]}
    crops = [Image.open(tmp_path / "out/identities/ann" / file) for file in ("vis/a.png", "nir/b.png")]
    assert [(crop.mode, crop.size) for crop in crops] == [("RGB", (112, 112)), ("L", (112, 112))]


def test_listed_landmarks_are_mapped_to_the_template(tmp_path):
    write_marker_photos(tmp_path / "photos", "ann/1.png")
    assert run_alignment(tmp_path / "photos", tmp_path / "out") == [None]
    crop = np.asarray(Image.open(tmp_path / "out/identities/ann/vis/1.png"), float)[..., 0]
    rows, columns = np.indices(crop.shape)
    for x, y in ARCFACE:
        weights = crop * (np.hypot(columns - x, rows - y) < 8)
        assert [np.average(axis, weights=weights) for axis in (columns, rows)] == pytest.approx((x, y), abs=0.25)


def test_benchmark_keeps_its_paths_and_lists(tmp_path):
    photos, output_directory = tmp_path / "casia", tmp_path / "out"
    write_marker_photos(photos, "s1/VIS/00001/001.jpg", "s1/NIR/00001/001.bmp")
    Image.new("L", (9, 9)).save(photos / "s1/NIR/00001/002.bmp")
    (photos / "protocols").mkdir()
    (photos / "protocols/vis_gallery_1.txt").write_text("s1\\VIS\\00001\\001.jpg\n")
    warnings = []
    run_alignment(photos, output_directory, warn=warnings.append)
    files = {path.relative_to(output_directory).as_posix() for path in output_directory.glob("*/**/*.*")}
    assert files == {"s1/VIS/00001/001.png", "s1/NIR/00001/001.png", "protocols/vis_gallery_1.txt"}
    assert read_record(output_directory, "no_face.json")["files"] == ["s1/NIR/00001/002.png"]
    assert warnings == []


def test_second_source_is_added_but_overwrites_nothing(tmp_path):
    output_directory, first, second = tmp_path / "out", tmp_path / "first", tmp_path / "second"
    write_marker_photos(first, "ann/1.png", "ann/1.bmp")
    write_marker_photos(second, "ann/1.png")
    (first / "ann/2.png").touch()
    run_alignment(first, output_directory)
    with pytest.raises(InputError, match="made from other photos"):
        run_alignment(second, output_directory)
    run_alignment(second, output_directory, "nir")
    assert [crop.split("/")[1] for crop in list_crops(output_directory)] == ["nir", "vis", "vis"]
    assert read_record(output_directory, "no_face.json")["files"] == ["identities/ann/vis/2.png"]


def test_corrected_spectrum_replaces_the_earlier_crops(tmp_path):
    write_marker_photos(tmp_path / "photos", "ann/1.png")
    for spectrum in ("vis", "nir"):
        run_alignment(tmp_path / "photos", tmp_path / "out", spectrum)
    assert list_crops(tmp_path / "out") == ["ann/nir/1.png"]


def test_spectrum_directories_aligned_separately_form_one_identity(tmp_path):
    for directory, file in (("VIS", "Ann/1.png"), ("NIR", "ann/1.png")):
        write_marker_photos(tmp_path / directory, file)
        run_alignment(tmp_path / directory, tmp_path / "out")
    assert list_crops(tmp_path / "out") == ["Ann/nir/1.png", "Ann/vis/1.png"]


def test_second_run_remakes_only_the_crops_that_would_differ(tmp_path):
    photos, output_directory = tmp_path / "photos", tmp_path / "out"
    names = ["unchanged", "edited", "relabelled", "truncated", "deleted"]
    write_marker_photos(photos, *(f"ann/{name}.bmp" for name in names))
    run_alignment(photos, output_directory)
    crops = {name: output_directory / f"identities/ann/vis/{name}.png" for name in names}
    original_content, inode = crops["unchanged"].read_bytes(), crops["unchanged"].stat().st_ino

    edited_path, landmarks_path = photos / "ann/edited.bmp", photos.with_suffix(".txt")
    original_stat = edited_path.stat()
    Image.new("L", (420, 400), 90).save(edited_path)
    os.utime(edited_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))  # the same size and time
    landmarks_path.write_text(landmarks_path.read_text().replace("relabelled.bmp 245", "relabelled.bmp 235"))
    crops["truncated"].write_bytes(original_content[:99])
    crops["deleted"].unlink()

    assert run_alignment(photos, output_directory) == [None] * 5
    identical_names = [name for name in names if crops[name].read_bytes() == original_content]
    assert identical_names == ["unchanged", "truncated", "deleted"]
    assert crops["unchanged"].stat().st_ino == inode


def test_second_run_deletes_the_output_of_renamed_and_deleted_photos(tmp_path):
    photos, output_directory = tmp_path / "photos", tmp_path / "out"
    write_marker_photos(photos, "ann/1.png", "bo/1.png", "bo/2.png")
    (photos / "bo/corrupt.png").touch()
    run_alignment(photos, output_directory)
    (output_directory / "identities/bo/notes.txt").write_text("a user's file")
    (photos / "ann").rename(photos / "anne")
    (photos / "bo/2.png").unlink()
    (photos / "bo/corrupt.png").unlink()
    write_landmark_list(photos)
    run_alignment(photos, output_directory)
    assert list_crops(output_directory) == ["anne/vis/1.png", "bo/vis/1.png"]
    assert read_record(output_directory, "no_face.json")["files"] == []
    assert read_origin_keys(output_directory).keys() == {"anne", "bo"}
    assert not (output_directory / "identities/ann").exists()
    assert (output_directory / "identities/bo/notes.txt").exists()


@pytest.mark.parametrize("has_0_3_records", [False, True])
def test_alignment_resumes_after_the_source_has_moved(tmp_path, has_0_3_records):
    old, new, output_directory = tmp_path / "old", tmp_path / "new", tmp_path / "out"
    write_marker_photos(old, "ann/1.png", "ann/2.png", "bo/1.png")
    run_alignment(old, output_directory)
    if has_0_3_records:
        convert_to_0_3_records(output_directory)
    old.rename(new)
    shutil.rmtree(new / "bo")
    write_marker_photos(new, "cy/1.png")
    assert run_alignment(new, output_directory) == [None] * 3
    assert list_crops(output_directory) == ["ann/vis/1.png", "ann/vis/2.png", "cy/vis/1.png"]
    assert read_record(output_directory, "dataset.json")["aligned"] == [{"photos": str(new), "spectrum": "vis"}]


@pytest.mark.parametrize("has_0_3_records", [False, True])
def test_other_photos_do_not_replace_the_crops_of_a_deleted_source(tmp_path, has_0_3_records):
    write_marker_photos(tmp_path / "old", "ann/1.png")
    run_alignment(tmp_path / "old", tmp_path / "out")
    if has_0_3_records:
        convert_to_0_3_records(tmp_path / "out")
    shutil.rmtree(tmp_path / "old")
    write_marker_photos(tmp_path / "new", "ann/1.png")
    with pytest.raises(InputError, match="made from other photos"):
        run_alignment(tmp_path / "new", tmp_path / "out")


def test_concurrent_commands_keep_the_records_of_both(tmp_path):
    output_directory, is_waiting = tmp_path / "out", threading.Event()
    for spectrum in ("vis", "nir"):
        write_marker_photos(tmp_path / spectrum, "ann/1.png")
        (tmp_path / spectrum / "ann/corrupt.png").touch()
    vis_job, nir_job = (
        AlignmentJob(tmp_path / spectrum, output_directory, landmarks_path=tmp_path / f"{spectrum}.txt")
        for spectrum in ("vis", "nir")
    )
    vis_results = vis_job.run(1)
    next(vis_results)
    with ThreadPoolExecutor() as executor:
        nir_results = executor.submit(list, nir_job.run(1, lambda _: is_waiting.set()))
        has_waited = is_waiting.wait(timeout=30)
        list(vis_results)
        assert has_waited
        assert len(nir_results.result()) == 2
    assert len(read_record(output_directory, "dataset.json")["aligned"]) == 2
    assert len(read_record(output_directory, "no_face.json")["files"]) == 2
    assert len(read_record(output_directory, "stamps.json")["crops"]) == 2


def test_origin_key_of_a_crop_is_the_hash_of_its_photo(tmp_path):
    write_marker_photos(tmp_path / "photos", "ann/1.png")
    run_alignment(tmp_path / "photos", tmp_path / "out", size=64)
    photo_hash = hashlib.sha256((tmp_path / "photos/ann/1.png").read_bytes()).hexdigest()
    assert f"photo:{photo_hash}" in read_origin_keys(tmp_path / "out")["ann"]


@pytest.mark.parametrize(("bit_depth", "expected_levels"), [(None, [200, 40]), (14, [50, 10])])
def test_crops_of_a_source_share_one_bit_depth(tmp_path, bit_depth, expected_levels):
    photos = tmp_path / "photos"
    photos.mkdir()
    for name, value in (("bright", 3212), ("dark", 642)):
        pixels = np.full((400, 420), value, np.uint16)
        pixels[5, 5] = 65535
        Image.fromarray(pixels).save(photos / f"{name}.png")
    write_landmark_list(photos)
    run_alignment(photos, tmp_path / "out", "nir", bit_depth=bit_depth)
    crops = sorted((tmp_path / "out").rglob("*.png"))
    assert [Image.open(crop).getpixel((56, 56)) for crop in crops] == expected_levels


@pytest.mark.parametrize(
    ("relative_path", "manifest", "cause"),
    [
        ("photos/out", None, "inside"),
        ("out", "{}", "format"),
        ("out", '{"format": 1}', "rendered"),
        (".", None, "photos"),
    ],
)
def test_output_directory_with_other_data_is_rejected(tmp_path, relative_path, manifest, cause):
    write_marker_photos(tmp_path / "photos", "ann.png")
    if manifest:
        (tmp_path / relative_path).mkdir()
        (tmp_path / relative_path / "dataset.json").write_text(manifest)
    with pytest.raises(InputError, match=cause):
        run_alignment(tmp_path / "photos", tmp_path / relative_path)
