"""Shared steps of the dashboard's tests."""

import pytest

from .service_files import make_environment_map, make_zip

TIMEOUT_MS = 120_000
SPEC = {"pairs": 2, "size": 32, "quality": "draft"}
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=TIMEOUT_MS)


def post_upload(service, kind, files, name=""):
    """Upload a zip of `files`, and return the upload's id."""
    response = service.http.post("/uploads", params={"kind": kind, "name": name}, content=make_zip(files))
    return response.raise_for_status().json()["id"]


def post_environments(service):
    return post_upload(service, "environments", {"noon.hdr": make_environment_map()}, "skies.zip")


def choose_file(page, label, name, content):
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def fill_small_spec(page):
    """Fill in `SPEC`."""
    page.get_by_label("Pairs per identity").fill("2")
    page.get_by_label("Size (px)").fill("32")
    page.get_by_label("Quality", exact=True).select_option("draft")


def submit_form(service, page):
    """Press Render, and return the id and the spec of the new dataset."""
    click_button(page, "Render")
    expect(page.locator("#queued-dataset")).to_contain_text("Queued")
    dataset_id = page.locator("#queued-dataset").get_attribute("href").partition("=")[2]
    return dataset_id, service.http.get(f"/datasets/{dataset_id}/spec").json()


def count_datasets(service):
    return len(service.http.get("/datasets").json())


def get_card(page, dataset_id):
    return page.locator(f".dataset[data-key='{dataset_id}']")
