"""Drives a headless Chromium through its DevTools pipe, with real keys and clicks."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
_OPTIONS = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


class Page:
    def __init__(self, process):
        self._process, self._unread, self._calls, self._session = process, b"", 0, {}
        self._events = set()
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        attached = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self._session = {"sessionId": attached["sessionId"]}
        self.call("Page.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def _receive(self):
        while b"\0" not in self._unread:
            piece = self._process.stdout.read1()
            assert piece, "Chromium has gone"
            self._unread += piece
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self._events.add(message.get("method"))
        return message

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def run(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def _navigate(self, method, **params):
        self._events.clear()
        self.call(method, **params)
        while "Page.frameStoppedLoading" not in self._events:
            self._receive()
        self.run(_PAINTED)

    def open(self, path, width=1100, height=800):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self._navigate("Page.navigate", url=path.as_uri())

    def back(self):
        history = self.call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self._navigate("Page.navigateToHistoryEntry", entryId=entry["id"])

    def press(self, key, shift=False):
        """Returns once the page has been painted again."""
        typed = {"windowsVirtualKeyCode": 9} if key == "Tab" else {"text": key}
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=8 * shift, **typed)
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.run(_PAINTED)

    def click(self, selector):
        box = self.run(
            f"{{ const node = document.querySelector({json.dumps(selector)});"
            "node.scrollIntoView({block: 'center'}); node.getBoundingClientRect().toJSON() }"
        )
        place = {"x": box["x"] + 5, "y": box["y"] + 5, "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, **place)
        self.run(_PAINTED)

    def search(self, text):
        self.run("search.focus(); search.select()")
        self.call("Input.insertText", text=text)

    def texts(self, selector):
        """The text of each matching element that is shown."""
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter((node) => node.checkVisibility()).map((node) => node.textContent)"
        )

    def picture(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])


@contextmanager
def browser():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = [*_OPTIONS, f"--user-data-dir={profile}"]
        options += ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *options]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Page(process)
            finally:
                process.terminate()
