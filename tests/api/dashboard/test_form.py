"""The form in Chromium: it renders what it shows, and shows each error at its field."""

import shutil

from tests.support.dashboard import (
    SPEC,
    choose_file,
    click_button,
    count_datasets,
    expect,
    fill_small_spec,
    get_card,
    post_environments,
    post_upload,
    submit_form,
)
from tests.support.service_files import make_environment_map, make_zip, read_archive, read_tree, render_with_cli

NAME_WITH_MARKUP = "<img src=x onerror=alert(1)>"


def get_error(page, path):
    return page.locator(f"[data-path='{path}'] > .field-error")


def test_dataset_created_in_the_dashboard_equals_the_cli_output(service, page, scans_directory, tmp_path):
    (environments_directory := tmp_path / "skies").mkdir()
    (environments_directory / "noon.hdr").write_bytes(make_environment_map())
    (environments_directory / "dusk.jpg").write_bytes(b"")
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))
    page.reload()
    page.get_by_text("Heads", exact=True).click()
    for kind, directory in (("heads", scans_directory), ("environments", environments_directory)):
        zip_path = shutil.make_archive(tmp_path / kind, "zip", directory.parent, directory.name)
        page.get_by_label(f"Upload {kind}").set_input_files(zip_path)
        expect(page.locator(f"[data-path={kind}] .upload-details")).to_be_visible()
    expect(page.locator("[data-path=environments] .notice")).to_have_text(
        "Skipped 1 file (not .hdr or .exr): dusk.jpg."
    )
    page.get_by_label("Name").fill(NAME_WITH_MARKUP)
    fill_small_spec(page)
    page.get_by_label("Engine").select_option("batch")
    page.get_by_text("More settings").click()
    page.get_by_text("Ground truth", exact=True).click()
    page.get_by_label("Depth", exact=True).check()
    expect(page.locator("#estimate")).to_contain_text("4 pairs")
    dataset_id, _ = submit_form(service, page)

    card = get_card(page, dataset_id)
    expect(card.locator(".badge")).to_have_text("partial")
    expect(card.locator(".warnings")).to_be_hidden()
    expect(card.locator("h2")).to_have_text(NAME_WITH_MARKUP)
    card.get_by_text("1 failed").click()
    expect(card.locator(".failures li")).to_contain_text("corrupt scans/corrupt/scan.obj")
    expect(card.get_by_alt_text("ann in NIR")).to_have_js_property("naturalWidth", 32)
    expect(page.locator("#workers .badge")).to_have_text("ready")
    with page.expect_download() as download:
        card.get_by_text("Download").click()
    assert download.value.suggested_filename == "_img_src_x_onerror_alert_1_.tar"
    actual_files = read_archive(download.value.path().read_bytes(), dataset_id)
    cli_spec = SPEC | {"heads": str(scans_directory), "environments": str(environments_directory), "passes": "depth"}
    expected_files = read_tree(render_with_cli(cli_spec, tmp_path))
    identity_files = {name: content for name, content in expected_files.items() if "/ann/" in name}
    assert len(identity_files) == 1 + 2 * 4  # shots.json, and each pair's images, depth and camera
    assert actual_files.keys() == expected_files.keys()
    assert {name: actual_files[name] for name in identity_files} == identity_files
    assert service.http.get(f"/datasets/{dataset_id}/preview.png").content == expected_files["preview.png"]
    assert all(url.startswith(service.url) for url in request_urls)


def test_upload_that_is_pending_failed_or_deleted_is_never_replaced(service, page):
    previous_id, initial_count = post_environments(service), count_datasets(service)
    select, error = page.locator("select[name=environments]"), get_error(page, "environments")
    select.select_option(previous_id)
    held_requests = []
    page.route("**/uploads?*", lambda route: held_requests.append(route))
    choose_file(page, "Upload environments", "skies.zip", make_zip({"dusk.hdr": make_environment_map()}))
    for button_name in ("Render", "Preview"):
        click_button(page, button_name)
        expect(error).to_have_text("Wait until skies.zip is uploaded.")
    held_requests[0].continue_()
    page.unroute("**/uploads?*")
    expect(page.locator("[data-path=environments] .upload-details")).to_be_visible()
    expect(error).to_be_hidden()
    new_id = select.input_value()
    assert new_id == service.http.get("/uploads").json()[0]["id"] != previous_id
    for upload_id in (previous_id, new_id):  # they have the same name
        expect(select.locator(f"[value='{upload_id}']")).to_contain_text(upload_id)

    click_button(page.locator(f"#uploads [data-key='{new_id}']"), "Delete")
    expect(error).to_contain_text("The upload skies.zip was deleted")
    expect(page.locator(f"#uploads [data-key='{previous_id}'] :focus")).to_be_visible()
    click_button(page, "Render")
    expect(select).to_be_focused()

    select.select_option(previous_id)
    choose_file(page, "Upload environments", "broken.zip", b"not a zip")
    expect(error).to_contain_text("broken.zip was not uploaded. The upload is not a valid zip")
    click_button(page, "Render")
    expect(select).to_be_focused()
    assert count_datasets(service) == initial_count


def test_form_is_intact_after_going_back(service, page):
    upload_id = post_upload(service, "heads", {"ann/scan.obj": "not a mesh"})
    page.get_by_text("Heads", exact=True).click()
    page.locator("select[name=heads]").select_option(upload_id)
    fill_small_spec(page)
    page.get_by_role("link", name="API").click()
    expect(page.locator("tr", has_text="flood.cone_deg")).to_contain_text("10 to 180°")
    page.go_back()
    expect(page.get_by_role("radio", name="Heads")).to_be_checked()
    expect(page.locator("[name=identities]")).to_be_hidden()
    _, spec = submit_form(service, page)
    assert (spec["heads"], spec["size"]) == (upload_id, 32)


def test_two_clicks_act_once_and_keep_the_focus(service, page):
    def click_twice(button, next_button):
        """Click `button`, and 250 ms later on the page's clock, after the response, `next_button`."""
        expect(button).to_be_enabled()
        page.clock.pause_at(page.evaluate("Date.now() / 1000") + 10)
        with page.expect_response(lambda response: response.url.endswith("/datasets")):  # the action's refresh
            button.click()
        expect(next_button).to_be_focused()
        page.clock.run_for(250)
        next_button.click(force=True)
        page.clock.resume()
        expect(next_button).to_be_enabled()

    page.clock.install()
    initial_count, render_button = count_datasets(service), page.get_by_role("button", name="Render")
    page.get_by_label("Engine").select_option("cycles")  # which the worker lacks, so the dataset waits
    click_twice(render_button, render_button)
    assert count_datasets(service) == initial_count + 1
    dataset_id = service.http.get("/datasets").json()[0]["id"]
    cancel_button, resume_button = (
        get_card(page, dataset_id).get_by_text(name, exact=True) for name in ("Cancel", "Resume")
    )
    click_twice(cancel_button, resume_button)
    assert service.get_status(dataset_id)["state"] == "cancelled"
    click_twice(resume_button, cancel_button)
    assert service.get_status(dataset_id)["state"] == "queued"


def test_errors_appear_at_their_field_in_view(service, page):
    def assert_render_shows(label, path, message):
        page.evaluate("document.querySelectorAll('details').forEach((group) => (group.open = false))")
        click_button(page, "Render")
        expect(get_error(page, path)).to_have_text(message)
        expect(get_error(page, path)).to_be_in_viewport(ratio=0.99)
        expect(page.get_by_label(label, exact=True)).to_be_focused()

    def fill_values(values):
        page.evaluate("document.querySelectorAll('details').forEach((group) => (group.open = true))")
        click_button(page, "Reset")
        for label, value in values.items():
            page.get_by_label(label, exact=True).fill(value)

    page.set_viewport_size({"width": 360, "height": 640})
    initial_count, minimum, maximum = count_datasets(service), "Yaw (°), minimum", "Yaw (°), maximum"
    fill_values({minimum: "-20", maximum: "120"})
    assert_render_shows(maximum, "pose.yaw_deg", "Yaw: the maximum must be a number from -90 to 90°.")
    expect(page.locator("[aria-invalid]")).to_have_count(1)
    fill_values({minimum: "50"})
    assert_render_shows(minimum, "pose.yaw_deg", "Yaw: the minimum must not exceed the maximum.")
    fill_values({"Size (px)": ""})
    assert_render_shows("Size (px)", "size", "Size must be an integer from 16 to 2,048 px.")
    fill_values({"Night": "0.6", "Sunlight": "0.6"})  # only the service knows this rule
    assert_render_shows(
        "Night", "ambient.night", "Night and “Ambient light › Sunlight” must add up to at most 1, not 1.2."
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert count_datasets(service) == initial_count


def test_preset_and_spec_file_fill_the_form_and_the_preview_follows_it(service, page):
    preset, wavelength = page.get_by_label("Camera preset"), page.get_by_label("Wavelength (nm), maximum")
    preset.select_option("phone")
    expect(wavelength).to_have_value("940")
    preset.select_option(label="None")
    expect(wavelength).to_have_value("850")
    choose_file(page, "Load spec", "typo.toml", b"pair = 3")
    expect(page.locator("#spec-error")).to_contain_text("Cannot load typo.toml. pair is not a setting")
    choose_file(page, "Load spec", "local.json", b'{"heads": "/home/ann/scans"}')
    expect(get_error(page, "heads")).to_contain_text("/home/ann/scans is not an upload")

    text = "# fitted\npreset = 'door-lock'\nidentities = 1\npairs = 2\nsize = 32\n[pose]\nspread = 0.123456789012"
    choose_file(page, "Load spec", "door.TOML", text.encode())
    expect(preset).to_have_value("door-lock")
    click_button(page, "Preview")
    expect(page.locator("#preview img")).to_have_count(4)
    expect(page.get_by_alt_text("Preview of 000000 in NIR").first).to_have_js_property("naturalWidth", 32)
    page.get_by_label("Seed").fill("6")
    expect(page.locator("#preview")).to_contain_text("The form has changed")
    page.get_by_label("Seed").fill("0")
    _, spec = submit_form(service, page)
    expected_spec = service.http.post("/specs", content=text, headers={"Content-Type": "application/toml"}).json()
    assert spec | {"engine": "auto"} == expected_spec
    assert spec["pose"]["spread"] == 0.123456789012
