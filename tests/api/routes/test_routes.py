"""The HTTP API, without workers."""

import re
import stat
import subprocess
import sys
import zipfile

import httpx
import pytest

from tests.support.live_service import TOKEN, LiveService, wait_until
from tests.support.service_files import make_environment_map, make_zip, read_archive


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with LiveService(tmp_path_factory.mktemp("routes"), upload_gb=0.001, unpacked_gb=0.002) as service:
        service.start_api()
        yield service


@pytest.fixture
def anonymous_client(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        yield client


def post_upload(service, content, kind="heads"):
    return service.http.post("/uploads", params={"kind": kind}, content=content)


def make_zip_entry(name, **attributes):
    entry = zipfile.ZipInfo(name)
    for attribute, value in attributes.items():
        setattr(entry, attribute, value)
    return entry


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}])
def test_every_route_except_health_requires_the_token(service, anonymous_client, headers):
    paths = service.http.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"\{\w+\}", "x", path)) for path, methods in paths.items() for method in methods]
    routes += [("get", path) for path in ("/", "/browse", "/docs", "/openapi.json", "/static/dom.js")] + [
        ("post", "/session")
    ]
    status_codes = {route: anonymous_client.request(*route, headers=headers).status_code for route in routes}
    assert len(status_codes) > 15
    assert {route: code for route, code in status_codes.items() if code != 401} == {("get", "/health"): 200}


def test_cookie_authorizes_only_same_origin_reads(anonymous_client):
    cookie = anonymous_client.post("/session", headers={"Authorization": f"Bearer {TOKEN}"}).headers["set-cookie"]
    assert TOKEN not in cookie
    assert anonymous_client.get("/datasets").status_code == 200
    assert anonymous_client.post("/datasets", json={}).status_code == 401
    assert anonymous_client.get("/datasets", headers={"Sec-Fetch-Site": "same-site"}).status_code == 401


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"pair": 3}, "pair"),
        ({"pairs": 0}, "pairs"),
        ({"pairs": "3"}, "pairs"),
        ({"flood": {"cone_deg": 500}}, "flood.cone_deg"),
        ({"sensor": {"nir": {"grain": 1}}}, "sensor.nir.grain"),
        ({"heads": "/"}, "heads"),
        ({"environments": "../datasets"}, "environments"),
    ],
)
def test_error_names_the_invalid_setting(service, spec, field):
    response = service.http.post("/datasets", json=spec)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert response.json()["detail"].startswith(field)


@pytest.mark.parametrize(
    ("body", "status_code"),
    [(b"", 422), (b'{"pairs": NaN}', 422), (b'{"\\ud800": 1}', 422), (b"[" * 100_000, 422), (b" " * 2**21, 413)],
    ids=["empty", "nan", "surrogate", "deeply-nested", "oversized"],
)
def test_invalid_body_is_rejected(service, body, status_code):
    assert service.http.post("/datasets", content=body).status_code == status_code


def test_dry_run_returns_an_estimate_and_creates_no_dataset(service):
    initial_count = len(service.http.get("/datasets").json())
    toml_request = {"content": "identities = 100\npairs = 5", "headers": {"Content-Type": "application/toml"}}
    estimate = service.http.post("/datasets?dry_run=true", **toml_request).json()
    assert (estimate["identities"], estimate["pairs"]) == (100, 500)
    assert 500 * 112**2 < estimate["bytes"] < 500 * 112**2 * 8
    assert len(service.http.get("/datasets").json()) == initial_count


def test_identities_on_disk_are_counted_and_archived(service):
    dataset_id = service.create_dataset({"identities": 300})
    assert "No worker" in service.get_status(dataset_id)["waiting"]
    assert service.http.get(f"/datasets/{dataset_id}/preview.png").status_code == 404
    expected_files = {f"identities/{index:06}/vis/000.png": bytes([index]) * 40 * index for index in range(250)}
    for name, content in expected_files.items():
        path = service.get_dataset_directory(dataset_id) / name
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    wait_until(lambda: service.get_status(dataset_id)["done"] == 250)
    actual_files = read_archive(service.http.get(f"/datasets/{dataset_id}/archive").content, dataset_id)
    assert actual_files.pop("dataset.json")
    assert actual_files == expected_files


def test_identities_are_paged_and_searched_as_they_appear(service):
    dataset_id = service.create_dataset({"identities": 300})
    route, directory = f"/datasets/{dataset_id}/identities", service.get_dataset_directory(dataset_id) / "identities"
    assert service.http.get(route).json() == []
    for name in ["Émile", *(f"{index:06}" for index in range(250))]:
        (directory / name).mkdir(parents=True)
    wait_until(lambda: service.http.get(route).headers["x-total-count"] == "251")
    assert service.http.get(f"{route}?offset=248&limit=2").json() == ["000248", "000249"]
    assert service.http.get(f"{route}?search=éMI").json() == ["Émile"]
    response = service.http.get(f"{route}?search=0024&limit=2")
    assert (response.json(), response.headers["x-total-count"]) == (["000024", "000240"], "11")


@pytest.mark.parametrize(
    ("route", "status_code"),
    [
        ("images/000000/vis/0.png", 404),
        (f"images/{'x' * 300}/vis/0.png", 404),
        ("images/%2E%2E/vis/0.png", 422),
        ("images/000000/depth/0.png", 422),
        ("images/000000/vis/-1.png", 422),
        ("identities/000000", 404),
        ("annotations/000000/depth/0", 404),
        ("visualizations/000000/normal/0.png", 404),
    ],
    ids=lambda value: str(value)[:40],
)
def test_missing_file_gives_an_error_without_local_paths(service, route, status_code):
    response = service.http.get(f"/datasets/{service.create_dataset({})}/{route}")
    assert response.status_code == status_code
    assert str(service.data_directory) not in response.text


@pytest.mark.parametrize(
    ("name", "ascii_stem", "encoded_stem"),
    [
        ("Door lock 2", "Door_lock_2", "Door_lock_2"),
        ('../a";\r\nb', "_a_b", "_a_b"),
        ("Tür", "{id}", "T%C3%BCr"),
        ("...", "{id}", "{id}"),
        ("", "{id}", "{id}"),
    ],
)
def test_archive_is_named_after_the_dataset(service, name, ascii_stem, encoded_stem):
    dataset_id = service.http.post("/datasets", params={"name": name}, json={}).json()["id"]
    expected = f"attachment; filename=\"{ascii_stem}.tar\"; filename*=UTF-8''{encoded_stem}.tar".format(id=dataset_id)
    assert service.http.get(f"/datasets/{dataset_id}/archive").headers["content-disposition"] == expected


def test_preview_without_a_worker_says_so(service):
    response = service.http.post("/previews", json={})
    assert response.status_code == 503
    assert "No worker" in response.json()["detail"]


def test_reference_describes_every_parameter_field_and_allowed_value(service):
    openapi = service.http.get("/openapi.json").json()
    operations = [operation for methods in openapi["paths"].values() for operation in methods.values()]
    schemas = [
        (parameter["name"], parameter["schema"])
        for operation in operations
        for parameter in operation.get("parameters", [])
    ]
    schemas += [item for model in openapi["components"]["schemas"].values() for item in model["properties"].items()]
    assert len(schemas) > 100
    assert [name for name, schema in schemas if not schema.get("description")] == []
    undescribed_values = [
        (name, value)
        for name, schema in schemas
        for value in schema.get("enum", [])
        if value not in schema["description"]
    ]
    assert undescribed_values == []


@pytest.mark.parametrize(
    ("files", "status_code", "reason"),
    [
        ({"../../../escaped.obj": "v"}, 422, "is outside the upload"),
        ({"a\\..\\..\\escaped.obj": "v"}, 422, "is outside the upload"),
        ({"/escaped.obj": "v"}, 422, "is outside the upload"),
        ({make_zip_entry("link", external_attr=stat.S_IFLNK << 16): ".."}, 422, "is a symbolic link"),
        ({make_zip_entry("a.obj", compress_type=zipfile.ZIP_BZIP2): "v"}, 422, "unsupported compression method 12"),
        ({"a.obj": "v", "./a.obj": "v"}, 422, "is a duplicate"),
        ({"a": "v", "a/b.obj": "v"}, 422, "conflicts with"),
        ({"a/" * 40 + "b.obj": "v"}, 422, "32 directories deep"),
        ({"notes.txt": "no mesh"}, 422, "no heads"),
        ({}, 422, "no files"),
        ({"zeros.obj": bytes(3_000_000)}, 413, "extracts to 3.0 MB"),
        ({make_zip_entry("stored.obj"): bytes(1_500_000)}, 413, "limit of 1.0 MB"),
    ],
)
def test_invalid_zip_is_rejected_and_leaves_no_files(service, files, status_code, reason):
    data_directory = service.data_directory
    initial_uploads = set(data_directory.glob("uploads/*"))
    response = post_upload(service, iter([make_zip(files)]))  # chunked, so there is no Content-Length
    assert response.status_code == status_code
    assert reason in response.json()["detail"]
    assert str(data_directory) not in response.text
    assert set(data_directory.glob("uploads/*")) == initial_uploads
    wait_until(lambda: not [*data_directory.glob("incoming/*"), *data_directory.glob("trash/*")])
    assert not list(service.directory.rglob("escaped.obj"))


def test_truncated_environment_map_is_rejected_at_upload(service):
    content = make_environment_map()
    response = post_upload(
        service, make_zip({"skies/good.hdr": content, "skies/cut.hdr": content[:60]}), "environments"
    )
    assert response.status_code == 422
    assert response.json()["detail"].startswith("skies/cut.hdr")


@pytest.mark.parametrize(
    ("kind", "used_names", "skipped_names"),
    [
        ("photos", ["ann/1.jpg", "bo/IMG_0001.HEIC"], ["ann/2.dng", "cy/clip.mov"]),
        ("photos", ["vis/ann/1.png"], ["nir/ann/1.png"]),
        ("heads", ["ann/scan.obj"], ["bo/scan.stl"]),
        ("environments", ["day/noon.hdr"], ["night/moon.jpg"]),
    ],
)
def test_upload_names_its_skipped_files(service, kind, used_names, skipped_names):
    # Only environment maps are opened at upload, so that content serves for every kind.
    files = {f"input/{name}": make_environment_map() for name in [*used_names, *skipped_names, ".DS_Store"]}
    upload = post_upload(service, make_zip(files), kind).raise_for_status().json()
    warning_text = " ".join(upload["warnings"])
    assert upload["items"] == len(used_names)
    assert [name for name in [*used_names, *skipped_names, ".DS_Store"] if name in warning_text] == skipped_names
    assert str(service.data_directory) not in warning_text
    assert upload in service.http.get("/uploads").json()
    skipped_files = service.http.get(f"/uploads/{upload['id']}/skipped").json()
    assert [entry["file"] for entry in skipped_files] == skipped_names
    assert all(entry["reason"] in warning_text for entry in skipped_files)


def test_upload_of_an_earlier_version_lists_its_skipped_files(service):
    upload_id = post_upload(service, make_zip({"ann/scan.obj": "v", "bo/scan.stl": "v"})).json()["id"]
    (service.data_directory / "uploads" / upload_id / "skipped.json").unlink()  # the only file that 0.4.0 lacks
    assert [entry["file"] for entry in service.http.get(f"/uploads/{upload_id}/skipped").json()] == ["bo/scan.stl"]


def test_upload_cannot_be_deleted_while_a_dataset_uses_it(service):
    files = {"scans\\ann\\head.obj": "v", "scans\\bo\\head.obj": "v", "__MACOSX/._a": ""}
    upload = post_upload(service, make_zip(files)).json()
    assert (upload["name"], upload["items"], upload["files"], upload["warnings"]) == ("scans", 2, 2, [])
    assert service.http.post("/datasets", json={"photos": upload["id"]}).json()["field"] == "photos"
    dataset_id = service.create_dataset({"heads": upload["id"]})
    assert service.get_status(dataset_id)["total"] == 2
    assert service.http.delete(f"/uploads/{upload['id']}").status_code == 409
    service.http.post(f"/datasets/{dataset_id}/cancel")
    assert service.http.delete(f"/uploads/{upload['id']}").status_code == 204
    assert service.http.post(f"/datasets/{dataset_id}/resume").status_code == 409


def test_responses_to_generated_requests_match_the_openapi_schema(service, tmp_path):
    pytest.importorskip("schemathesis")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", "--checks", checks]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--seed", "0", "--max-examples", "10"]
    command += ["--phases", "fuzzing", "--suppress-health-check", "all", "--generation-database", "none"]
    command += ["--exclude-path", "/previews"]  # without a worker, it responds with 503
    service.create_dataset({})
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Traceback" not in service.read_log(service.api)
