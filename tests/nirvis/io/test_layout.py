from pathlib import PurePosixPath

import pytest

from nirvis.io.layout import parse_layout, walk_files


@pytest.mark.parametrize(
    "expected",
    [
        {"ann.jpg": ("ann", None), "bo.jpg": ("bo", None)},
        {"ann/1.jpg": ("ann", None), "ann/old/2.jpg": ("ann", None), "bo/1.jpg": ("bo", None)},
        {"ann/1.jpg": ("ann", None), "ann/2.jpg": ("ann", None)},
        {"set/ann/1.jpg": ("ann", None), "set/bo/1.jpg": ("bo", None)},
        {"ann/NIR/1.jpg": ("ann", "nir"), "ann/vis/1.jpg": ("ann", "vis")},
        {"nir/ann.jpg": ("ann", "nir"), "vis/ann.jpg": ("ann", "vis"), "vis/bo/1.jpg": ("bo", "vis")},
        {
            "data/Nir/ann/1.jpg": ("Ann", "nir"),
            "data/VIS/Ann/1.jpg": ("Ann", "vis"),
            "data/VIS/bo/1.jpg": ("bo", "vis"),
        },
        {"vis/Ann/1.jpg": ("Ann", "vis"), "vis/ann/1.jpg": ("ann", "vis")},
    ],
)
def test_paths_determine_identity_and_spectrum(expected):
    entries = parse_layout([PurePosixPath(path) for path in expected])
    assert {str(entry.relative_path): (entry.identity, entry.spectrum) for entry in entries} == expected


@pytest.mark.parametrize("link_target", [".", "..", "../..", "link"])
def test_symbolic_link_cycle_adds_no_images(tmp_path, link_target):
    for file in ("data/ann/2.jpg", "data/ann/10.jpg", "data/.hidden.jpg", "data/__MACOSX/a.jpg", "outside.jpg"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / "data/ann/link").symlink_to(link_target)
    assert [str(path) for path in walk_files(tmp_path / "data") if path.suffix] == ["ann/2.jpg", "ann/10.jpg"]
