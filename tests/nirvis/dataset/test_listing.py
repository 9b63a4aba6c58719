import pytest

from nirvis.dataset.listing import list_identities
from nirvis.errors import InputError
from tests.support.pattern_datasets import write_pattern_dataset


def create_files(directory, *files):
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).touch()


def list_spectra(directory):
    return {identity.name: [record.spectrum for record in identity.images] for identity in list_identities(directory)}


def test_identity_directories_are_listed_in_natural_order_without_hidden_files(tmp_path):
    (tmp_path / "ann/NIR").mkdir(parents=True)
    for name in ("10.PNG", "2.png", "._2.png", "notes.txt", "NIR/1.png"):
        (tmp_path / "ann" / name).touch()
    (identity,) = list_identities(tmp_path)
    assert [(record.spectrum, record.shot) for record in identity.images] == [("vis", "2"), ("vis", "10"), ("nir", "1")]


def test_dataset_in_newer_format_is_rejected(tmp_path):
    write_pattern_dataset(tmp_path)
    (tmp_path / "dataset.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2"):
        list_identities(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        ("vis/ann/1.png", "nir/ann/1.png", "vis/bo/1.png"),
        ("VIS/ann/1.png", "NIR/Ann/1.png", "VIS/bo/1.png"),
        ("data/Vis/ann/1.png", "data/Nir/ann/1.png", "data/Vis/bo/1.heic"),
        ("vis/ann.png", "nir/ann.png", "vis/bo.png"),
        ("ann/vis/1.png", "ann/NIR/1.png", "bo/1.png"),
    ],
)
def test_spectrum_directories_are_not_identities(files, tmp_path):
    create_files(tmp_path, *files)
    assert list_spectra(tmp_path) == {"ann": ["nir", "vis"], "bo": ["vis"]}


def test_source_named_nir_contains_nir_images(tmp_path):
    create_files(tmp_path, "NIR/ann/1.png")
    assert list_spectra(tmp_path / "NIR") == {"ann": ["nir"]}


@pytest.mark.parametrize("is_rendered", [True, False])
@pytest.mark.parametrize(("link", "target"), [("loop", "."), ("loop", ".."), ("000001/nir/loop", "../..")])
def test_symbolic_link_loop_adds_no_images(link, target, is_rendered, tmp_path):
    write_pattern_dataset(tmp_path, is_rendered=is_rendered)
    (tmp_path / "identities" / link).symlink_to(target)
    assert [len(identity.images) for identity in list_identities(tmp_path)] == [6] * 6


@pytest.mark.parametrize("is_rendered", [True, False])
def test_link_to_another_identity_is_rejected(is_rendered, tmp_path):
    write_pattern_dataset(tmp_path, is_rendered=is_rendered)
    (tmp_path / "identities/latest").symlink_to("000005")
    with pytest.raises(InputError, match=r"000005.* and .*latest.* are the same directory"):
        list_identities(tmp_path)


def test_skipped_files_are_reported(tmp_path):
    create_files(tmp_path, "ann/1.png", "ann/2.dng", "ann/Thumbs.db", "overview.png")
    warnings = []
    assert [identity.name for identity in list_identities(tmp_path, warnings.append)] == ["ann"]
    assert sorted(warnings) == [
        f"{tmp_path}: Skipped 1 file (not an image in a supported format): ann/2.dng.",
        f"{tmp_path}: Skipped 1 file (not in an identity's directory): overview.png.",
    ]


def test_parent_of_a_dataset_is_rejected(tmp_path):
    write_pattern_dataset(tmp_path / "out")
    with pytest.raises(InputError, match="contains the dataset"):
        list_identities(tmp_path)


def test_benchmark_sessions_are_not_treated_as_identities(tmp_path):
    create_files(tmp_path, "s1/VIS/001/1.png", "s2/NIR/001/1.png", "protocols/vis_gallery_1.txt")
    with pytest.raises(InputError, match="--protocol"):
        list_identities(tmp_path)
