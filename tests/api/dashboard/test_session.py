"""Signing in and out in Chromium, and the pages while the service is down."""

import functools
import http.server
import signal
import threading

from tests.support.dashboard import SPEC, click_button, count_datasets, expect, get_card
from tests.support.live_service import TOKEN, is_alive, list_descendants


def test_sign_in_accepts_the_printed_link_and_sign_out_ends_every_tab(service, blank_page):
    page, context = blank_page, blank_page.context
    page.goto(f"{service.url}/docs#token=wrong")
    expect(page.get_by_role("alert")).to_have_text("The token is invalid.")
    expect(page).to_have_url(f"{service.url}/docs")
    for text, expected_message in ((service.url, "This link has no token"), ("tökén€", "The token is invalid")):
        page.get_by_label("Token").fill(text)
        click_button(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text(expected_message)
    page.get_by_label("Token").fill(f" Dashboard: {service.url}/#token={TOKEN} ")
    click_button(page, "Sign in")
    expect(page.get_by_role("heading", name="API", exact=True)).to_be_visible()

    # The first link of each path loads a page, and the second one changes only its fragment.
    for path, token in (("/", TOKEN), ("/", "wrong"), ("/docs", TOKEN), ("/docs", TOKEN)):
        page.goto(f"{service.url}{path}#token={token}")
        expect(page).to_have_url(service.url + path)
    other_page = context.new_page()
    other_page.goto(service.url)
    click_button(other_page, "Sign out")
    for tab in (page, other_page):
        expect(tab.get_by_label("Token")).to_be_visible()
    assert (context.cookies(), page.evaluate("localStorage.length")) == ([], 0)


def test_page_on_another_port_can_neither_write_nor_read(service, page, tmp_path):
    """Browsers treat another port as the same site, so they send the cookie."""
    initial_count = count_datasets(service)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other_server:
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_server.server_port}/")
        url = f"{service.url}/datasets"
        for method in ("POST", "GET"):
            page.set_content(f'<form method="{method}" action="{url}" target="f"></form><iframe name="f"></iframe>')
            with page.expect_response(f"{url}*") as response:
                page.evaluate("document.forms[0].submit()")
            assert response.value.status == 401
        other_server.shutdown()
    assert count_datasets(service) == initial_count


def test_ctrl_c_stops_all_processes_and_the_pages_recover_after_a_restart(service, page, browser):
    with browser.new_context() as context:
        sign_in_page = context.new_page()
        sign_in_page.goto(service.url)
        page.route("**/previews/**", lambda route: route.abort())  # as if the service had stopped before they loaded
        card = get_card(page, service.create_dataset(SPEC | {"identities": 100_000}))
        expect(card).to_contain_text(" remaining")
        child_commands = list_descendants(service.api.pid)
        assert sum("redis-server" in command or "render_worker" in command for command in child_commands.values()) == 2
        service.api.send_signal(signal.SIGINT)
        assert service.api.wait(60) == 0
        assert not [command for pid, command in child_commands.items() if is_alive(pid)]
        assert "Traceback" not in service.read_log(service.api)

        expect(page.locator("#service-error")).to_contain_text("The service is unreachable")
        expect(page.locator("#workers .badge")).to_have_text("unknown")
        expect(card.locator(".badge")).to_have_text("unknown")
        expect(card.get_by_text("remaining")).to_be_hidden()
        page.unroute("**/previews/**")
        for scope, button_name in ((card, "Cancel"), (page.locator("form"), "Render")):
            click_button(scope, button_name)
            expect(scope.locator(".error:visible")).to_have_text("The service is unreachable.")
        sign_in_page.get_by_label("Token").fill(TOKEN)
        click_button(sign_in_page, "Sign in")
        expect(sign_in_page.get_by_role("alert")).to_contain_text("The service is unreachable")

        service.start_api()
        expect(card.locator(".badge")).to_have_text("running")
        expect(page.locator(".error:visible")).to_have_count(0)
        expect(card.locator("img").first).to_have_js_property("naturalWidth", 32)
        expect(sign_in_page.get_by_role("heading", name="New dataset")).to_be_visible()
    service.http.delete(f"/datasets/{card.get_attribute('data-key')}")
    service.api.terminate()  # it has no worker, which other tests need
    service.api.wait()
