"""Write the fixtures in `release-0.3.0/`. It runs on release 0.3.0, whose internal names it imports.

    cd CHECKOUT_OF_a651f0f && PYTHONPATH=. .venv/bin/python PATH/TO/generate_fixtures.py EMPTY_DIRECTORY

The fixtures record what that release wrote. Never regenerate them with a later version.
"""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np

DATASET_SPEC = {"identities": 4, "pairs": 2, "seed": 7, "size": 32, "quality": "draft", "masks": True}
TRAIN_ARGUMENTS = ["--recipe", "cpu", "--epochs", "2", "--device", "cpu"]
TRAIN_ARGUMENTS += ["--set", "size=32", "--set", "batch_size=8", "--set", "precision=float32"]
LIVE_CHANNEL_DIVISOR = 8


def run_nirvis(*arguments):
    subprocess.run([sys.executable, "-m", "render_worker", *map(str, arguments)], check=True)


def render_dataset(output_directory, settings, *arguments):
    Path("spec.json").write_text(json.dumps(settings))
    run_nirvis("render", output_directory, "--spec", "spec.json", "--processes", 1, *arguments)


def write_dataset():
    render_dataset("dataset", DATASET_SPEC)


def write_head():
    """Save a generated person with simplified meshes and small textures: the complete one takes 9 MB."""
    from blender_addon.core.head import Mesh
    from blender_addon.core.spec import Spec
    from blender_addon.dataset.sources import load_head, open_source
    from blender_addon.importer.saved import save_head

    def simplify_mesh(mesh):
        cell_m = max(float(np.ptp(mesh.vertices, axis=0).max()) / 22, 0.004)
        cells = np.floor(mesh.vertices / cell_m).astype(int)
        _, indices, clusters = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        triangles = clusters.reshape(-1)[mesh.triangles].astype(np.int32)
        keep_mask = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
        keep_mask[np.flatnonzero(keep_mask)[2000:]] = False
        normals = None if mesh.normals is None else mesh.normals[indices]
        morphs = {name: mesh.morphs[name][indices] for name in ("jaw_open", "gaze_left") if name in mesh.morphs}
        return Mesh(mesh.vertices[indices], triangles[keep_mask], mesh.uvs[keep_mask], normals, morphs)

    def resize_texture(texture):
        if texture is None or len(texture) <= 24:
            return texture
        return cv2.resize(texture, (24, 24), interpolation=cv2.INTER_AREA)

    def resize_textures(maps):
        names = ("diffuse", "specular", "roughness", "normal", "opacity")
        regions = {region: resize_texture(coverage) for region, coverage in maps.regions.items()}
        return dataclasses.replace(maps, regions=regions, **{n: resize_texture(getattr(maps, n)) for n in names})

    spec = Spec().updated({"size": 16, "people": {"glasses": 1, "second_hair_style": 0, "facial_hair": 0}})
    source = open_source(spec)
    head = load_head(source, "000000", spec)
    textures = {part.maps: resize_textures(part.maps) for part in head.parts}
    parts = tuple(dataclasses.replace(p, mesh=simplify_mesh(p.mesh), maps=textures[p.maps]) for p in head.parts)
    origin = {"kind": "generated", "hash": source.fingerprint("000000"), "size": spec.size}
    save_head(dataclasses.replace(head, parts=parts), Path("head/heads/000000"), origin)
    render_dataset("head/rendered", {"pairs": 2, "size": 48}, "--heads", "head/heads")
    Path("head/rendered/preview.png").unlink()


def write_run():
    """Train with most channels initialized to zero. They get no gradient, so the files compress well."""
    import torch
    from recognition.command import run
    from recognition.model import load_model

    from recognition import backbones, train
    from recognition.data.sources import read_people
    from recognition.embedding import Embedder

    def create_sparse_network(size):
        network = backbones.ShallowNet(size)
        for layer in (*network.trunk, network.embedding[0]):
            if isinstance(layer, torch.nn.Conv2d | torch.nn.BatchNorm2d):
                layer.weight.data[len(layer.weight) // LIVE_CHANNEL_DIVISOR :] = 0
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) and layer.weight.shape[1] > 1:
                layer.weight.data[:, layer.weight.shape[1] // LIVE_CHANNEL_DIVISOR :] = 0
        return network

    backbones.BACKBONES["shallow"] = create_sparse_network
    sys.argv = ["train", "--data", "dataset", "--out", "run/run", *TRAIN_ARGUMENTS]
    try:
        run(train.train)
    except SystemExit as exit_request:
        assert not exit_request.code
    for path in Path("run/run/tensorboard").iterdir():
        path.rename(path.with_name("events.out.tfevents.0.host.0.0"))  # the name contains the host name

    shutil.copytree("run/run", "resumed", dirs_exist_ok=True)
    arguments = ["--data", "dataset", "--out", "resumed", *TRAIN_ARGUMENTS, "--epochs", "3"]
    subprocess.run([sys.executable, "-m", "recognition.train", *arguments], check=True)
    shutil.copy("resumed/metrics.csv", "run/resumed_metrics.csv")

    faces = [face for person in read_people(Path("dataset")) for face in person.faces]
    embeddings = {
        name: Embedder(load_model(Path(f"run/run/{name}.pt")).backbone, torch.device("cpu"))(faces)
        for name in ("model", "checkpoint")
    }
    np.savez("run/embeddings.npz", paths=[str(face) for face in faces], **embeddings)


def write_service_data():
    from benchmarks.live_service import LiveService

    Path("service").mkdir()
    sky = np.linspace(2, 0.1, 8, dtype=np.float32)[:, None, None] * np.ones((8, 16, 3), np.float32)
    with zipfile.ZipFile("skies.zip", "w") as archive:
        archive.writestr("noon.hdr", cv2.imencode(".hdr", sky)[1].tobytes())
    with LiveService(Path("service").resolve()) as service:
        service.start_redis()
        service.start_api()
        service.start_worker()
        upload = service.http.post("/uploads?kind=environments&name=skies", content=Path("skies.zip").read_bytes())
        settings = {"identities": 2, "pairs": 1, "size": 16, "quality": "draft", "environments": upload.json()["id"]}
        response = service.http.post("/datasets?name=sample", json=settings, headers={"Idempotency-Key": "sample"})
        assert service.ended(response.json()["id"], 600)["state"] == "done"
        service.http.get(f"/datasets/{response.json()['id']}/preview.png").raise_for_status()
        responses = {route: service.http.get(route).json() for route in ("/datasets", "/uploads")}
    Path("service/responses.json").write_text(json.dumps(responses, indent=1))
    for path in Path("service").glob("*.log"):
        path.unlink()


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path.cwd())
    os.chdir(sys.argv[1])
    writers = {
        "dataset": write_dataset,
        "head": write_head,
        "run": write_run,
        "service": write_service_data,
    }
    for name in sys.argv[2:] or writers:
        shutil.rmtree(name, ignore_errors=True)
        writers[name]()
        shutil.make_archive(name, "zip", name)
