import subprocess
import sys
from pathlib import PurePosixPath

import numpy as np
import pytest
from PIL import Image

from nirvis.errors import InputError
from nirvis.heads.reconstruction.source import PhotoSource
from nirvis.photos.catalog import PhotoCatalog


def list_identities(path):
    return {str(entry.relative_path): entry.identity for entry in PhotoCatalog(path).list_entries()}


def test_only_photos_are_listed_and_other_files_are_reported(create_files):
    directory = create_files("bo li.PNG", "ann.HEIC", "cy.dng", "notes.txt", ".hidden.jpg", "Thumbs.db")
    assert list_identities(directory) == {"ann.HEIC": "ann", "bo li.PNG": "bo_li"}
    assert PhotoCatalog(directory).list_warnings() == [
        "Skipped 2 files (not a photo in a supported format): cy.dng, notes.txt."
    ]


def test_dataset_metadata_is_neither_listed_nor_reported(create_files):
    directory = create_files("identities/ann/vis/000.png", "identities/ann/shots.json", "preview.png", "dataset.json")
    assert list_identities(directory) == {"identities/ann/vis/000.png": "ann"}
    assert PhotoCatalog(directory).list_warnings() == []


def test_names_that_would_share_a_directory_remain_distinct(create_files):
    names = PhotoSource(create_files("a b.jpg", "a_b.jpg", "A_B.jpg")).list_names()
    assert len({name.lower() for name in names}) == 3


def test_heads_are_built_for_the_people_under_a_vis_directory(create_files):
    assert list(PhotoSource(create_files("VIS/ann/1.jpg", "VIS/bo/1.jpg", "NIR/cy/1.jpg")).list_names()) == [
        "ann",
        "bo",
    ]


@pytest.mark.parametrize(
    "text", ["1.jpg 70\n2.jpg 80\n3.jpg 70\n", "\ufeffimage;label\r\n1.JPG;70\r\n\r\nimg\\2.jpg;80\r\n3.png;70"]
)
def test_identity_list_groups_photos_by_label(create_files, text):
    directory = create_files("img/1.jpg", "img/2.jpg", "img/3.jpg", "img/unlisted.jpg")
    (directory / "identity_CelebA.txt").write_bytes(text.encode())
    expected = {"img/1.jpg": "70", "img/2.jpg": "80", "img/3.jpg": "70"}
    assert list_identities(directory) == list_identities(directory / "identity_CelebA.txt") == expected
    assert PhotoCatalog(directory).list_warnings() == ["Skipped 1 file (not in the identity list): img/unlisted.jpg."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1.jpg\n", "no label"), ("a/1.jpg 7\nA/1.JPG 8\n", "both 7 and 8"), ("1.jpg 7\n", "matches both")],
)
def test_ambiguous_identity_list_is_rejected(create_files, text, cause):
    directory = create_files("a/1.jpg", "b/1.jpg")
    (directory / "identities.txt").write_text(text)
    with pytest.raises(InputError, match=f"line .*{cause}"):
        PhotoSource(directory)


@pytest.mark.parametrize("reference", ["file link", "directory link", "relative list", "absolute list"])
def test_confined_catalog_reads_nothing_outside_its_directory(create_files, tmp_path, reference):
    directory, outside_path = create_files("other.jpg"), tmp_path / "outside" / "private.jpg"
    outside_path.parent.mkdir()
    outside_path.write_bytes(b"one")
    if reference == "file link":
        (directory / "x.jpg").symlink_to(outside_path)
    elif reference == "directory link":
        (directory / "x").symlink_to(outside_path.parent)
    else:
        listed_path = "../outside/private.jpg" if reference == "relative list" else outside_path
        (directory / "identities.txt").write_text(f"{listed_path} x")
    fingerprint, catalog = PhotoSource(directory).compute_fingerprint("x"), PhotoCatalog(directory, confined=True)
    outside_path.write_bytes(b"two")
    assert PhotoSource(directory).compute_fingerprint("x") == fingerprint
    with pytest.raises(InputError, match=r"outside|missing"):
        catalog.resolve_path(next(entry.relative_path for entry in catalog.list_entries() if entry.identity == "x"))


def test_fingerprint_depends_only_on_content(create_files):
    directory = create_files("ann.jpg", "bo.jpg")
    assert len({PhotoSource(directory).compute_fingerprint(name) for name in ("ann", "bo")}) == 1
    (directory / "bo.jpg").write_bytes(b"other")
    assert len({PhotoSource(directory).compute_fingerprint(name) for name in ("ann", "bo")}) == 2


def test_each_spectrum_has_one_bit_depth(create_files):
    values = {"vis/ann.png": 200 * 257, "nir/ann.png": 3212, "nir/bo.png": 803}
    directory = create_files(*values)
    for file, value in values.items():
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(directory / file)
    catalog = PhotoCatalog(directory)
    assert [catalog.read_photo(PurePosixPath(file))[4, 4, 0] for file in values] == [200, 200, 50]


def test_only_loading_a_head_requires_the_photos_extra(create_files):
    script = (
        "import sys, pathlib; sys.modules.update(tflite=None, onnx=None, pillow_heif=None, bpy=None)\n"
        "from nirvis.heads.reconstruction.source import PhotoSource\n"
        "source = PhotoSource(pathlib.Path(sys.argv[1]))\n"
        "print(list(source.list_names()), len(source.compute_fingerprint('ann')))\n"
        "source.load_head('ann')"
    )
    process = subprocess.run([sys.executable, "-c", script, create_files("ann.jpg")], capture_output=True, text=True)
    assert process.stdout == "['ann'] 64\n"
    assert "InputError" in process.stderr.splitlines()[-1]
    assert "[photos]" in process.stderr.splitlines()[-1]
