"""A minimal WebDriver BiDi client for a stock Firefox. Playwright needs commands that Firefox ESR 153 lacks."""

import contextlib
import itertools
import json
import re
import subprocess

from websockets.sync.client import connect

from .live_service import wait_until


class FirefoxTab:
    def __init__(self, connection):
        self._connection, self._command_ids = connection, itertools.count()
        self._send_command("session.new", capabilities={})
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def open_url(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="none")

    def evaluate(self, expression):
        """Return the primitive value of `expression`, or None if it throws or the page is being replaced."""
        with contextlib.suppress(RuntimeError):
            return self._evaluate_remote(expression).get("value")
        return None

    def wait_for_text(self, selector, text):
        expression = f"document.querySelector({json.dumps(selector)}).innerText"
        wait_until(lambda: text in (self.evaluate(expression) or ""))

    def click(self, selector, click_count=1):
        """Click with the mouse. Further clicks follow after 250 ms each."""
        element = self._find_element(selector)
        actions = [{"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": element}}]
        click = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self._perform_actions(
            "pointer", actions + click + [{"type": "pause", "duration": 250}, *click] * (click_count - 1)
        )

    def type_text(self, selector, text):
        """Replace the content of an input."""
        self.click(selector)
        self.evaluate("document.activeElement.select()")
        self._perform_actions("key", [{"type": event, "value": key} for key in text for event in ("keyDown", "keyUp")])

    def choose_file(self, selector, path):
        element = self._find_element(selector)
        self._send_command("input.setFiles", context=self._context, element=element, files=[str(path)])

    def _find_element(self, selector):
        """Wait for the element, and scroll it to the center."""
        query = f"document.querySelector({json.dumps(selector)})"
        wait_until(lambda: self.evaluate(f"{query}.scrollIntoView({{block: 'center'}}), {query}.checkVisibility()"))
        return {"sharedId": self._evaluate_remote(query)["sharedId"]}

    def _evaluate_remote(self, expression):
        target = {"context": self._context}
        return self._send_command("script.evaluate", expression=expression, target=target, awaitPromise=True).get(
            "result", {}
        )

    def _perform_actions(self, device, actions):
        sources = [{"type": device, "id": device, "actions": actions}]
        self._send_command("input.performActions", context=self._context, actions=sources)

    def _send_command(self, method, **parameters):
        self._connection.send(json.dumps({"id": next(self._command_ids), "method": method, "params": parameters}))
        response = json.loads(self._connection.recv(120))  # no events are subscribed to
        if response["type"] == "error":
            raise RuntimeError(f"{method} failed: {response['message']}")
        return response["result"]


@contextlib.contextmanager
def open_firefox(executable, directory):
    """Yield a tab of a headless Firefox, whose profile and log are in `directory`."""
    log_path, profile_directory = directory / "firefox.log", directory / "profile"
    profile_directory.mkdir()
    command = [executable, "--headless", "--no-remote", "--profile", profile_directory, "--remote-debugging-port=0"]
    with log_path.open("wb") as log_file, subprocess.Popen(command, stdout=log_file, stderr=log_file) as process:
        try:
            url = wait_until(lambda: re.search(r"BiDi listening on (\S+)\n", log_path.read_text()))[1]
            with connect(f"{url}/session", proxy=None, open_timeout=120) as connection:
                yield FirefoxTab(connection)
        finally:
            process.terminate()
