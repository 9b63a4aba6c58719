"""A dataset's page in Chromium."""

import json

from nirvis.dataset.store import Dataset
from render_worker.service.identity_warnings import write_warning
from tests.support.dashboard import SPEC, click_button, expect, get_card, post_upload, submit_form


def test_page_shows_each_pair_with_its_passes_and_parameters_and_fills_the_form(service, sample_id, page):
    get_card(page, sample_id).get_by_role("link", name="Browse").click()
    expect(page.locator("#identities li")).to_have_text(["000000", "000001", "000002"])
    page.get_by_label("Search by name").fill("2")
    page.keyboard.press("Enter")
    expect(page.locator("#viewer h2")).to_have_text("000002")
    click_button(page, "Pair 1")
    page.reload()  # the address has the selection
    for label in ("VIS", "NIR", "Mask", "Depth", "Normals"):
        expect(page.get_by_alt_text(f"000002, pair 1: {label}")).to_have_js_property("naturalWidth", 32)
    expect(page.get_by_alt_text("000002, pair 1: Landmarks")).to_have_js_property("naturalWidth", 448)
    shots = json.loads((service.get_dataset_directory(sample_id) / "identities/000002/shots.json").read_text())["shots"]
    yaw = page.locator("#parameters [data-key=Yaw] dd")
    expect(yaw).to_have_text(f"{shots[1]['pose']['yaw_deg']:.4g}°")
    page.keyboard.press("ArrowLeft")
    expect(yaw).to_have_text(f"{shots[0]['pose']['yaw_deg']:.4g}°")

    page.set_viewport_size({"width": 360, "height": 640})
    for zoom in (1, 8):
        page.get_by_text(f"{zoom}×").click()
        vis_box, nir_box = (page.get_by_alt_text(f"pair 0: {label}").bounding_box() for label in ("VIS", "NIR"))
        assert (vis_box["width"], nir_box["width"], vis_box["y"]) == (32 * zoom, 32 * zoom, nir_box["y"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    expect(page.locator("#settings dl div", has_text="Wavelength")).to_contain_text("940 nm")
    page.get_by_role("link", name="Use these settings").click()
    expect(page.get_by_label("Camera preset")).to_have_value("phone")
    assert submit_form(service, page)[1] == service.http.get(f"/datasets/{sample_id}/spec").json()


def test_page_lists_every_failure_warning_and_skipped_file(service, page):
    files = {f"{index:03}/scan.obj": "" for index in range(260)} | {f"{index:03}.stl": "" for index in range(30)}
    spec = SPEC | {"heads": post_upload(service, "heads", files, "scans.zip"), "engine": "cycles"}  # so it waits
    dataset_id = service.create_dataset(spec)
    dataset = Dataset.open(service.get_dataset_directory(dataset_id))
    for index in range(130):
        write_warning(dataset, f"{index:03}", f"Warning <b>{index}</b>.")
        (dataset.identities_directory / f"{index:03}").mkdir(parents=True)
        dataset.record_failure(f"{130 + index}", f"Error {index}.")
    page.goto(f"{service.url}/browse?dataset={dataset_id}")
    for selector, last_text in ((".failures", "259 Error 129."), (".warnings", "129 Warning <b>129</b>.")):
        expect(page.locator(f"{selector} summary")).to_contain_text("130")
        expect(page.locator(f"{selector} li")).to_have_count(100)
        click_button(page.locator(selector), "Next page")
        expect(page.locator(f"{selector} li")).to_have_count(30)
        expect(page.locator(f"{selector} li").last).to_have_text(last_text)
    page.locator("#identities").get_by_label("Page", exact=True).fill("99")
    page.keyboard.press("Enter")
    expect(page.locator("#identities li").last).to_have_text("129")
    page.get_by_text("Skipped files of scans.zip").click()
    expect(page.locator("#settings li")).to_have_count(30)
    expect(page.locator("#settings li").last).to_have_text("029.stl not a mesh or texture in a supported format")

    click_button(page, "Delete")
    expect(page.get_by_text("This dataset does not exist")).to_be_visible()
    assert page.reload().status == 404
