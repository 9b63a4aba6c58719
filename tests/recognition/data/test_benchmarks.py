import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import recognition.embedding
from nirvis.errors import InputError
from recognition.data.benchmarks import Benchmark
from recognition.evaluate import evaluate_model
from recognition.train import train_model
from tests.support.pattern_datasets import write_pattern_dataset

JSON_ONLY = ("--json", "--no-report")


def link_file(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.hardlink_to(source)


@pytest.fixture
def casia(tmp_path):
    """Eight identities, and ten folds that split them randomly in half. The lists say .bmp, but the files are .png."""
    root, source = tmp_path / "casia", write_pattern_dataset(tmp_path / "source", identity_count=8, shot_count=2)
    for path in source.glob("identities/*/*/*.png"):
        link_file(path, root / "NIR-VIS-2.0" / "s1" / path.parent.name.upper() / path.parent.parent.name / path.name)
    (root / "protocols").mkdir()
    for fold in range(1, 11):
        test_labels, training_labels = np.random.default_rng(fold).permutation(8).reshape(2, 4)
        for name, labels, shot_count in (
            ("vis_gallery", test_labels, 1),
            ("nir_probe", test_labels, 2),
            ("vis_train", training_labels, 2),
            ("nir_train", training_labels, 2),
        ):
            spectrum = name[:3].upper()
            lines = [f"s1\\{spectrum}\\{label:06}\\{shot:03}.bmp\r\n" for label in labels for shot in range(shot_count)]
            (root / "protocols" / f"{name}_{fold}.txt").write_text("".join(lines))
    return root


@pytest.mark.parametrize(
    ("protocol", "list_pattern", "expected_counts"),
    [
        ("casia", "*[ye]_1.txt", (358, 358, 6208)),
        ("lamp", "[gp]*.txt", (273, 273, 27263)),
        ("oulu", "*.txt", (20, 960, 960)),
        ("oulu", "*", (40, 1920, 1920)),
        ("buaa", "*", (100, 100, 1284)),
    ],
)
def test_real_lists_give_the_published_counts(
    protocol, list_pattern, expected_counts, samples, dataset, model_path, run_cli, tmp_path
):
    root = tmp_path / protocol
    root.mkdir()
    for list_path in (samples / "protocols" / protocol).glob(list_pattern):
        shutil.copy(list_path, root)
        images = sorted(dataset.glob(f"identities/*/{'vis' if 'vis' in list_path.name else 'nir'}/*.png"))
        for index, line in enumerate(list_path.read_text().splitlines()):
            destination = root / re.split("[ ,]", line)[0].replace("\\", "/")
            if not destination.exists():
                link_file(images[index % len(images)], destination)
    summary = run_cli(evaluate_model, model_path, "--data", root, "--protocol", protocol, *JSON_ONLY).parse_json()
    (fold,) = summary["folds"]
    assert (fold["people"], fold["gallery"], fold["probes"]) == expected_counts
    assert None not in fold["vr_at_far"].values()


def test_ten_folds_embed_each_image_once(casia, model_path, run_cli, monkeypatch):
    read_paths, read_crop = [], recognition.embedding.read_crop

    def record_and_read_crop(record, **options):
        read_paths.append(record.path)
        return read_crop(record, **options)

    monkeypatch.setattr(recognition.embedding, "read_crop", record_and_read_crop)
    summary = run_cli(evaluate_model, model_path, "--data", casia, "--protocol", "casia", *JSON_ONLY).parse_json()
    assert (len(summary["folds"]), summary["rank1"], summary["rank1_std"]) == (10, 1, 0)
    assert len(read_paths) == len(set(read_paths)) == 8 * 3


def test_flattened_copy_has_the_same_identities(casia):
    for path in list(casia.glob("*/s1/*/*/*.png")):
        link_file(path, casia / path.parts[-3] / "_".join(path.parts[-4:]).replace(".png", ".JPG"))
    shutil.rmtree(casia / "NIR-VIS-2.0")
    identities = Benchmark("casia", casia).list_test_identities(1)
    assert [[identity.name in record.path for record in identity.images] for identity in identities] == [[True] * 3] * 4


def test_missing_image_is_an_error_unless_it_had_no_face(casia, model_path, run_cli):
    missing_path = Path(Benchmark("casia", casia).list_test_identities(1)[0].get_images("nir")[0].path)
    missing_path.unlink()
    arguments = (evaluate_model, model_path, "--data", casia, "--protocol", "casia", *JSON_ONLY)
    result = run_cli(*arguments)
    assert result.exit_code == 2
    assert "nir_probe_1.txt, line" in result.stderr

    no_face = {"format": 1, "files": [missing_path.relative_to(casia).as_posix()]}
    (casia / "no_face.json").write_text(json.dumps(no_face))
    summary = run_cli(*arguments).parse_json()
    probe_lists = [path.read_text() for path in casia.glob("protocols/nir_probe*")]
    affected_fraction = np.mean([missing_path.parent.name in text for text in probe_lists])
    assert summary["folds"][0]["rank1"] == 7 / 8
    assert summary["rank1_std"] == pytest.approx((affected_fraction * (1 - affected_fraction)) ** 0.5 / 8)


def test_fine_tuned_model_is_valid_only_on_its_own_fold(casia, model_path, run_cli, tmp_path):
    data_options, run_directory = ["--data", casia, "--protocol", "casia"], tmp_path / "run"
    training_options = ["--init", model_path, "--fold", 1, "--fold", 2, "--epochs", 1, "--set", "shots=1"]
    assert run_cli(train_model, *data_options, *training_options, "--out", run_directory).exit_code == 0
    folds = json.loads((run_directory / "results.json").read_text())["folds"]
    assert [fold["fold"] for fold in folds] == [1, 2]

    evaluation = (evaluate_model, run_directory / "fold-2/model.pt", *data_options)
    assert run_cli(*evaluation, "--fold", 2, *JSON_ONLY).parse_json()["folds"] == folds[1:]
    result = run_cli(*evaluation)
    assert result.exit_code == 2
    assert "was trained on" in result.stderr


def test_buaa_trains_on_identities_outside_its_test_lists(tmp_path):
    for label in range(1, 5):
        (tmp_path / str(label)).mkdir()
        for file_number in (1, 2, 3, 29):
            (tmp_path / f"{label}/{file_number}.bmp").touch()
    (tmp_path / "test_vis_paths.txt").write_text("1/1.bmp\n3/1.bmp")
    (tmp_path / "test_nir_paths.txt").write_text("1/2.bmp\n3/2.bmp")
    identities = Benchmark("buaa", tmp_path).list_training_identities(1)
    assert [identity.name for identity in identities] == ["2", "4"]
    assert [record.spectrum for record in identities[0].images] == ["vis", "nir", "vis"]


def test_oulu_trains_on_identities_that_are_only_in_its_csv_lists(tmp_path):
    for spectrum, directory_name in (("vis", "VL"), ("nir", "NI")):
        files = [f"{directory_name}/Strong/{label}/Anger/001.jpeg" for label in ("P005", "P009")]
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True)
            (tmp_path / file).touch()
        (tmp_path / f"{spectrum}_test_paths.csv").write_text(f"{files[0]},P005\n{files[1]},P009")
        (tmp_path / f"test_{spectrum}_paths.txt").write_text(f"{files[1]} 9")
    assert [identity.name for identity in Benchmark("oulu", tmp_path).list_training_identities(1)] == ["P005"]


# The names of the gallery and probe lists, and the path of an identity's image in each.
LAYOUTS = {
    "casia": {"vis_gallery_1.txt": "s1/VIS/{}/001.png", "nir_probe_1.txt": "s1/NIR/{}/001.png"},
    "lamp": {"gallery_vis1.txt": "VIS/VIS_{}_1_a.png", "probe_nir1.txt": "NIR/NIR_{}_1_UP_a.png"},
    "oulu": {"vis_test_paths.csv": "VL/Strong/{}/Fear/1.png", "nir_test_paths.csv": "NI/Strong/{}/Fear/1.png"},
    "buaa": {"test_vis_paths.txt": "{}/1.png", "test_nir_paths.txt": "{}/12.png"},
}


def write_benchmark(root, protocol, line_template="{path}"):
    """Write empty images of the identities 11 and 12, and return the paths of the gallery list and the probe list."""
    for list_name, path_template in LAYOUTS[protocol].items():
        lines = []
        for index, label in enumerate(("11", "12")):
            path = path_template.format(label)
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).touch()
            lines.append(line_template.format(path=path, label=label, index=index) + "\n")
        (root / list_name).write_text("".join(lines))
    return [root / list_name for list_name in LAYOUTS[protocol]]


@pytest.mark.parametrize("protocol", LAYOUTS)
@pytest.mark.parametrize("line_template", ["{label},{path}", "{index},{path},{label},x", "{index} {path}"])
def test_extra_or_swapped_columns_and_link_loops_change_nothing(protocol, line_template, tmp_path):
    write_benchmark(tmp_path, protocol, line_template)
    (tmp_path / "loop").symlink_to(".")
    identities = Benchmark(protocol, tmp_path).list_test_identities(1)
    assert [(identity.name, len(identity.images)) for identity in identities] == [("11", 2), ("12", 2)]


@pytest.mark.parametrize("protocol", LAYOUTS)
def test_repeated_image_is_rejected_in_any_spelling(protocol, tmp_path):
    _, probe_list = write_benchmark(tmp_path, protocol)
    text = probe_list.read_text()
    probe_list.write_text(text + text.upper().replace("PNG", "bmp"))
    with pytest.raises(InputError, match=r"line 3: .* repeats .*line 1"):
        Benchmark(protocol, tmp_path).list_test_identities(1)


@pytest.mark.parametrize("protocol", LAYOUTS)
@pytest.mark.parametrize(("source", "message"), [(0, "VIS image in a list of NIR"), (1, "NIR image in a list of VIS")])
def test_list_of_the_other_spectrum_is_rejected(protocol, source, message, tmp_path):
    list_paths = write_benchmark(tmp_path, protocol)
    shutil.copy(list_paths[source], list_paths[1 - source])
    with pytest.raises(InputError, match=message):
        Benchmark(protocol, tmp_path).list_test_identities(1)


def test_oulu_lists_depend_on_whether_the_model_is_fine_tuned(dataset, model_path, run_cli, tmp_path):
    root = tmp_path / "oulu"
    for spectrum, directory_name in (("vis", "VL"), ("nir", "NI")):
        files = [f"{directory_name}/Strong/P00{label}/Fear/1.png" for label in range(6)]
        for label, file in enumerate(files):
            link_file(dataset / f"identities/{label:06}/{spectrum}/000.png", root / file)
        (root / f"{spectrum}_test_paths.csv").write_text("\n".join(files))
        (root / f"test_{spectrum}_paths.txt").write_text("\n".join(files[:2]))
    data_options = ["--data", root, "--protocol", "oulu"]
    training_options = ["--init", model_path, "--epochs", 1, "--set", "shots=1", "--out", tmp_path / "run"]
    assert run_cli(train_model, *data_options, *training_options).exit_code == 0

    def evaluate_on_oulu(*arguments):
        summary = run_cli(evaluate_model, *arguments, *data_options, *JSON_ONLY).parse_json()
        return summary["lists"][0], summary["folds"][0]["people"]

    assert evaluate_on_oulu(model_path) == ("vis_test_paths.csv", 6)
    assert evaluate_on_oulu(model_path, "--fine-tuned") == ("test_vis_paths.txt", 2)
    assert evaluate_on_oulu(tmp_path / "run/fold-1/model.pt") == ("test_vis_paths.txt", 2)
