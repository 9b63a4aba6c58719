"""What the routes behind the dashboard return when a worker renders. These tests need no browser."""

import base64
import html
import io
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.support.dashboard import SPEC, post_upload
from tests.support.live_service import TOKEN, wait_until
from tests.support.service_files import make_zip, read_archive


def render_upload(service, kind, files):
    """Upload `files`, render them, and return the dataset's final status."""
    return service.wait_for_terminal_state(service.create_dataset(SPEC | {kind: post_upload(service, kind, files)}))


def test_routes_and_archive_return_the_stored_images_and_passes(service, sample_id):
    route, directory = f"/datasets/{sample_id}", service.get_dataset_directory(sample_id)
    archive = read_archive(service.http.get(f"{route}/archive").content, sample_id)
    for file_route, name in {
        "images/000002/vis/1.png": "identities/000002/vis/001.png",
        "images/000002/nir/001.png": "identities/000002/nir/001.png",
        "annotations/000002/masks/1": "masks/000002/001.png",
        "annotations/000002/depth/1": "depth/000002/001.npy",
        "annotations/000002/normal/1": "normal/000002/001.npy",
        "annotations/000002/landmarks/1": "landmarks/000002/001.json",
        "annotations/000002/camera/1": "camera/000002/001.json",
    }.items():
        assert service.http.get(f"{route}/{file_route}").content == archive[name] == (directory / name).read_bytes()
    assert service.http.get(f"{route}/images/000002/vis/2.png").status_code == 404


def test_preview_has_the_datasets_first_pairs_while_every_process_is_busy(service, sample_id):
    large_id = service.create_dataset(SPEC | {"identities": 1000, "pairs": 10_000})
    wait_until(lambda: all(worker["busy"] == worker["processes"] for worker in service.http.get("/workers").json()))
    spec = service.http.get(f"/datasets/{sample_id}/spec").json()
    with ThreadPoolExecutor() as executor:
        responses = executor.map(lambda _: service.http.post("/previews", json=spec), range(2))
        response, rejected_response = sorted(responses, key=lambda response: response.status_code)
    assert (rejected_response.status_code, rejected_response.headers["retry-after"]) == (429, "1")
    assert service.get_status(large_id)["done"] == 0
    preview = response.json()
    assert (preview["reductions"], preview["error"], preview["identities"][0]["identity"]) == ([], None, "000000")
    for identity in preview["identities"]:
        for spectrum, url in identity["pairs"][0].items():
            stored_image = service.http.get(f"/datasets/{sample_id}/images/{identity['identity']}/{spectrum}/0.png")
            contents = (base64.b64decode(url.partition(",")[2]), stored_image.content)
            np.testing.assert_array_equal(*(Image.open(io.BytesIO(content)) for content in contents))


def test_material_cannot_reference_a_file_outside_its_upload(service, scans_directory):
    mesh, material = ((scans_directory / "ann" / name).read_text() for name in ("scan.obj", "scan.mtl"))
    files = {
        "absolute/scan.obj": mesh,
        "absolute/scan.mtl": material.replace("map_Kd ", f"map_Kd {scans_directory}/ann/"),
        "relative/scan.obj": mesh,
        "relative/scan.mtl": material.replace("map_Kd ", f"map_Kd {'../' * 20}{scans_directory}/ann/"),
    }
    status = render_upload(service, "heads", files)
    assert (status["state"], status["failed"]) == ("failed", 2)
    assert all("albedo" in failure["error"] for failure in status["errors"])
    preview = service.http.post("/previews", json=service.http.get(f"/datasets/{status['id']}/spec").json()).json()
    assert [entry["error"] for entry in preview["identities"]] == [failure["error"] for failure in status["errors"]]


def test_head_without_colour_is_rendered_with_a_warning(service, scans_directory):
    lines = (scans_directory / "ann/scan.obj").read_text().splitlines()
    mesh = "\n".join(line for line in lines if not line.startswith("mtllib"))
    status = render_upload(service, "heads", {"bo/scan.obj": mesh})
    assert (status["state"], status["remarked"]) == ("done", 1)
    assert status["remarks"][0]["text"].startswith("bo/scan.obj has no colour")
    assert service.http.get(f"/datasets/{status['id']}/warnings").json() == status["remarks"]


def test_uploaded_heic_photo_is_rendered(service, samples):
    pytest.importorskip("pillow_heif").register_heif_opener()
    heic_file = io.BytesIO()
    with Image.open(samples / "london/009/neutral_front.jpg") as photo:
        photo.thumbnail((512, 512))
        photo.save(heic_file, "HEIF")
    status = render_upload(service, "photos", {"photos/ann/IMG_0001.HEIC": heic_file.getvalue()})
    assert (status["state"], status["latest"], status["errors"]) == ("done", ["ann"], [])


def test_every_example_of_the_reference_succeeds(service, tmp_path):
    page = service.http.get("/docs").text
    function = re.search('<pre id="api-function">(.*?)</pre>', page)[1].replace(
        '<span id="base-url"></span>', service.url
    )
    examples = [html.unescape(text) for text in re.findall('<pre class="example">(.*?)</pre>', page)]
    assert len(examples) == sum(map(len, service.http.get("/openapi.json").json()["paths"].values()))
    (tmp_path / "scans.zip").write_bytes(make_zip({"ann/scan.obj": ""}))
    dataset_id = service.create_dataset(SPEC | {"identities": 1, "masks": True})
    service.wait_for_terminal_state(dataset_id)
    variables = {"NIRVIS_TOKEN": TOKEN, "DATASET": dataset_id, "UPLOAD": post_upload(service, "heads", {"a.obj": ""})}
    # The deletions come last, and the dataset is created just before them, so that it has no time to render.
    examples.sort(key=lambda example: 2 if "DELETE" in example else "/datasets?" in example)
    command = ["bash", "-exo", "pipefail", "-c", "\n".join([function, *examples])]
    environment = {"PATH": os.environ["PATH"], **variables}
    result = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert result.returncode == 0, result.stderr.decode()
