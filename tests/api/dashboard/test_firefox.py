"""One pass through the dashboard in Firefox, which restores forms and navigates differently from Chromium."""

import shutil

import pytest

from tests.support.dashboard import count_datasets
from tests.support.firefox import open_firefox
from tests.support.live_service import TOKEN, wait_until
from tests.support.service_files import make_zip, read_tree


def test_uploaded_head_is_previewed_rendered_and_browsed(service, scans_directory, tmp_path):
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox-esr is not on PATH")
    (zip_path := tmp_path / "ann.zip").write_bytes(make_zip(read_tree(scans_directory / "ann")))
    initial_count = count_datasets(service)
    with open_firefox(executable, tmp_path) as tab:
        tab.open_url(f"{service.url}/#token={TOKEN}")
        tab.wait_for_text("#estimate", "pairs")
        assert tab.evaluate("location.href") == f"{service.url}/"
        tab.click("label:has([name=source][value=heads])")
        tab.choose_file("[aria-label='Upload heads']", zip_path)
        tab.wait_for_text("[data-path=heads] .upload-details", "1 head")
        tab.type_text("[name=pairs]", "1")
        tab.type_text("[name=size]", "3x")
        tab.wait_for_text("#error-size", "Size must be an integer")
        tab.type_text("[name=size]", "32")
        tab.click("a[href=docs]")
        tab.wait_for_text("#base-url", service.url)
        tab.evaluate("history.back()")
        tab.wait_for_text("#estimate", "1 pair:")
        tab.click("#start-preview")
        tab.wait_for_text(".preview-pairs", "ann, pair 0")
        tab.click("#render:not([aria-disabled])", click_count=2)
        tab.click("#queued-dataset[href]")
        wait_until(lambda: tab.evaluate("document.querySelector('[alt=\"ann, pair 0: NIR\"]').naturalWidth") == 32)
        tab.wait_for_text("#parameters", "Yaw")
        assert count_datasets(service) == initial_count + 1
        tab.click("#sign-out")
        tab.wait_for_text(".sign-in:not([hidden])", "Sign in")
