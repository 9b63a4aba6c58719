import shutil

from recognition.match import match_probes


def test_each_probe_matches_its_identity_in_a_dataset_or_in_single_images(dataset, model_path, run_cli, tmp_path):
    (tmp_path / "images").mkdir()
    for directory in (dataset / "identities").iterdir():
        shutil.copy(directory / "vis/000.png", tmp_path / "images" / f"{directory.name}.png")
    for gallery in (dataset, tmp_path / "images"):
        result = run_cli(match_probes, model_path, "--gallery", gallery, "--probes", dataset, "--top", 2, "--json")
        rankings = result.parse_json()
        assert len(rankings) == 18
        for ranking in rankings:
            first, second = ranking["matches"]
            assert f"/{first['identity']}/nir/" in ranking["probe"]
            assert first["similarity"] > second["similarity"]


def test_spectrum_directories_divide_one_source_into_gallery_and_probes(dataset, model_path, run_cli, tmp_path):
    root = tmp_path / "photos"
    for directory in dataset.glob("identities/*/*/"):
        shutil.copytree(directory, root / directory.name.upper() / directory.parent.name)
    (root / "VIS/000001/loop").symlink_to(root)
    rankings = run_cli(match_probes, model_path, "--gallery", root, "--probes", root, "--json").parse_json()
    assert len(rankings) == 18
    for ranking in rankings:
        match = ranking["matches"][0]
        assert f"/NIR/{match['identity']}/" in ranking["probe"]
        assert f"/VIS/{match['identity']}/" in match["image"]


def test_probe_that_is_in_the_gallery_is_reported(dataset, model_path, run_cli):
    result = run_cli(match_probes, model_path, "--gallery", dataset, "--probes", dataset / "identities/000001/vis")
    assert "themselves in the gallery: 3" in result.stderr


def test_probe_below_the_threshold_is_unknown(dataset, model_path, run_cli, tmp_path):
    shutil.copy(dataset / "identities/000002/vis/000.png", tmp_path / "ann.png")
    arguments = (match_probes, model_path, "--gallery", tmp_path / "ann.png", "--probes", dataset)
    similarities = sorted(ranking["matches"][0]["similarity"] for ranking in run_cli(*arguments, "--json").parse_json())
    for line in run_cli(*arguments, "--threshold", similarities[-4]).stdout.splitlines():
        probe, decision, *_ = line.split("\t")
        assert decision == ("ann" if "/000002/" in probe else "unknown")
