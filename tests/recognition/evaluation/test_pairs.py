import os
import pickle

import numpy as np
import pytest

from nirvis.errors import InputError
from recognition.data.insightface import read_insightface_pairs
from recognition.evaluate import evaluate_model
from recognition.evaluation.metrics import compute_fold_accuracies
from recognition.evaluation.tsne import compute_neighbour_probabilities, compute_tsne

# (identity, shot, identity, shot)
PAIRS = [(index % 6, 0, (index + is_impostor) % 6, 1) for index in range(10) for is_impostor in (0, 1)]


@pytest.mark.parametrize("seed", range(5))
def test_fold_accuracy_equals_that_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    is_genuine = rng.random(60) < 0.5
    scores = (rng.normal(0, 0.2, 60) + 0.3 * is_genuine).round(1).clip(-1, 1)  # with ties
    accuracies, thresholds = compute_fold_accuracies(scores, is_genuine, 6)
    for fold, threshold in enumerate(thresholds):
        is_test = np.arange(60) // 10 == fold
        best_count = max(((scores > value) == is_genuine)[~is_test].sum() for value in np.arange(-1.05, 1.1, 0.1))
        assert ((scores > threshold) == is_genuine)[~is_test].sum() == best_count
        assert accuracies[fold] == ((scores > threshold) == is_genuine)[is_test].mean()


@pytest.mark.parametrize("list_format", ["lfw", "csv", "paths", "table", "bin"])
def test_every_format_gives_the_same_pairs(list_format, dataset, model_path, run_cli, tmp_path):
    def get_path(identity, shot):
        return f"{identity:06}/vis/{shot:03}.png"

    for directory in dataset.glob("identities/*/nir"):
        directory.rename(tmp_path / directory.parent.name)
    rows = [[f"{a:06}", str(i), *([f"{b:06}"] if a != b else []), str(j)] for a, i, b, j in PAIRS]
    lines = {
        "lfw": ["10\t1", *map("\t".join, rows)],
        "csv": ["name,imagenum1,imagenum2,", *(",".join(row) + "," for row in rows)],
        "table": [
            ",a,b,label,fold",
            *(f"7,{get_path(a, i)},{get_path(b, j)},{float(a == b)},1" for a, i, b, j in PAIRS),
        ],
        "paths": [f"{int(a == b)} {get_path(a, i)} {get_path(b, j)}" for a, i, b, j in PAIRS],
    }
    if list_format == "bin":
        images = [
            (dataset / "identities" / get_path(*image)).read_bytes() for pair in PAIRS for image in (pair[:2], pair[2:])
        ]
        (tmp_path / "a.bin").write_bytes(pickle.dumps((images, [a == b for a, _, b, _ in PAIRS]), protocol=2))
        options = ["--data", tmp_path / "a.bin"]
    else:
        (tmp_path / "pairs.txt").write_text("\r\n".join(lines[list_format]))
        options = ["--data", dataset, "--pairs", tmp_path / "pairs.txt", "--no-report"]
    summary = run_cli(evaluate_model, model_path, *options, "--json").parse_json()
    assert (summary["accuracy"], summary["genuine_pairs"], summary["impostor_pairs"]) == (1, 10, 10)
    if list_format == "bin":
        assert "100.00 ± 0.00" in (tmp_path / "evaluation/a.bin/report.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ann 1 2\nann 1 7", "line 2: image 7 of ann is not in --data"),
        ("ann 1 2\nann 1", "line 2: expected"),
        ("10 300\nann 1 2", "header states 6,000"),
        ("ann 1 2\n" * 10, "needs genuine and impostor pairs"),
        ("", "lists no pairs"),
    ],
)
def test_invalid_list_is_rejected(text, message, dataset, model_path, run_cli, tmp_path):
    (tmp_path / "lfw").mkdir()
    (dataset / "identities/000000/vis").rename(tmp_path / "lfw/ann")
    (tmp_path / "pairs.txt").write_text(text)
    result = run_cli(evaluate_model, model_path, "--data", tmp_path / "lfw", "--pairs", tmp_path / "pairs.txt")
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_bin_file_may_contain_numpy_arrays(protocol, tmp_path):
    images = [np.array([[1], [200]], np.uint8), b"\xff", bytearray(b"\xfe"), b"\xff"]
    for labels in (np.array([True, False]), [np.True_, np.int64(0)]):
        (tmp_path / "a.bin").write_bytes(pickle.dumps((images, labels), protocol))
        pair_list = read_insightface_pairs(tmp_path / "a.bin")
        assert [record.read_bytes() for pair in pair_list.pairs for record in pair] == [
            b"\1\xc8",
            b"\xff",
            b"\xfe",
            b"\xff",
        ]
        assert pair_list.is_genuine.tolist() == [True, False]


def test_bin_file_of_python_2_is_read(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x80\x02](U\x01\xffU\x01\xd8e]\x88a\x86.")
    assert [record.read_bytes() for record in read_insightface_pairs(tmp_path / "a.bin").pairs[0]] == [b"\xff", b"\xd8"]


def test_bin_file_cannot_call_a_function(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    (tmp_path / "a.bin").write_bytes(pickle.dumps(([DirectoryCreator()], [True])))
    with pytest.raises(InputError, match="could execute code"):
        read_insightface_pairs(tmp_path / "a.bin")
    assert not (tmp_path / "created").exists()


def test_tsne_has_the_requested_perplexity_and_keeps_clusters():
    rng, labels = np.random.default_rng(0), np.arange(40) // 10
    points = rng.normal(size=(4, 16))[labels] + rng.normal(0, 0.2, (40, 16))
    probabilities = compute_neighbour_probabilities(points, perplexity=5)
    np.testing.assert_allclose(np.prod(probabilities**-probabilities, axis=1), 5, rtol=1e-3)
    positions = compute_tsne(points, perplexity=5)
    neighbours = np.linalg.norm(positions[:, None] - positions, axis=2).argsort(1)[:, :3]
    assert (labels[neighbours] == labels[:, None]).all()
