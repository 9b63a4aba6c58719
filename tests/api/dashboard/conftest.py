"""`python -m api --workers 1`, its inputs, and Chromium."""

import shutil

import pytest

from tests.support import head_exports
from tests.support.dashboard import SPEC, TIMEOUT_MS
from tests.support.live_service import TOKEN, LiveService


@pytest.fixture(scope="package")
def shared_service(tmp_path_factory):
    with LiveService(tmp_path_factory.mktemp("dashboard"), worker_engine="batch") as service:
        service.api = None
        yield service


@pytest.fixture
def service(shared_service):
    """The service, restarted if a test stopped it. Datasets that the test leaves active are deleted."""
    service = shared_service
    if service.api is None or service.api.poll() is not None:
        service.start_api(workers=1)
    yield service
    if service.api.poll() is None:
        for status in service.http.get("/datasets").json():
            if status["state"] in ("queued", "running"):
                service.http.delete(f"/datasets/{status['id']}")


@pytest.fixture
def sample_id(service):
    """A completed dataset of three people with every pass. Its Idempotency-Key makes the tests share it."""
    spec = SPEC | {"identities": 3, "masks": True, "passes": ["depth", "normal", "landmarks"], "preset": "phone"}
    response = service.http.post("/datasets?name=Sample set", json=spec, headers={"Idempotency-Key": "sample"})
    return service.wait_for_terminal_state(response.raise_for_status().json()["id"])["id"]


@pytest.fixture(scope="package")
def scans_directory(tmp_path_factory):
    """A directory with the valid head "ann" and the invalid head "corrupt"."""
    directory, style = tmp_path_factory.mktemp("input") / "scans", head_exports.ExportStyle(normals="none")
    head_exports.export_head(head_exports.make_export_head("ann", style), directory / "ann", style)
    (directory / "corrupt").mkdir()
    (directory / "corrupt" / "scan.obj").write_text("not a mesh")
    return directory


@pytest.fixture(scope="package")
def browser():
    playwright_api = pytest.importorskip("playwright.sync_api")
    if not (chromium_path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def blank_page(browser):
    """A page of a new profile. A script error fails the test."""
    context, script_errors = browser.new_context(), []
    context.set_default_timeout(TIMEOUT_MS)
    page = context.new_page()
    page.on("pageerror", lambda error: script_errors.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    context.close()
    assert not script_errors


@pytest.fixture
def page(service, blank_page):
    """The dashboard, signed in."""
    blank_page.goto(f"{service.url}/#token={TOKEN}")
    blank_page.locator("#estimate", has_text="pairs").wait_for()
    return blank_page
