"""Headless Chromium, driven over its debugging pipe: no port is opened, and no driver is needed."""

import base64
import json
import os
import select
import shutil
import subprocess
import sys

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome-headless-shell")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --no-sandbox --disable-background-networking
--disable-component-update --disable-sync --disable-extensions --disable-dev-shm-usage
--remote-debugging-pipe"""
DEADLINE_SECONDS = 120
# Chromium reads commands from descriptor 3 and answers on 4.
LAUNCHER = "import os, sys; os.dup2(0, 3); os.dup2(1, 4); os.dup2(2, 1); os.execv(sys.argv[1], sys.argv[1:])"


def find_chromium():
    return None if os.name == "nt" else next(filter(None, map(shutil.which, NAMES)), None)


class Browser:
    def __init__(self, profile, width=1500, height=950):
        command = [
            find_chromium(),
            *FLAGS.split(),
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={profile}",
        ]
        self.process = subprocess.Popen(
            [sys.executable, "-c", LAUNCHER, *command, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.pending, self.events, self.number, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def resize(self, width, height):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def close(self):
        self.process.stdin.close()  # Chromium quits when its pipe ends
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.process.stdout.close()

    def _receive(self):
        while b"\0" not in self.pending:
            assert select.select([self.process.stdout], [], [], DEADLINE_SECONDS)[0], (
                "Chromium does not answer"
            )
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has quit"
            self.pending += more
        message, _, self.pending = self.pending.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.number += 1
        self.process.stdin.write(
            json.dumps({"id": self.number, "method": method, "params": params, **self.session}).encode()
            + b"\0"
        )
        while (message := self._receive()).get("id") != self.number:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def complaints(self):
        """Exceptions, violations of the page's policy and dialogs, since the page was opened."""
        return self.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def click(self, element, x="box.width / 2", y="box.height / 2"):
        """A real click within the element that a script gives, at a place that scripts give."""
        left, top = self.evaluate(
            f"(() => {{ const node = {element}; node.scrollIntoView({{block: 'center'}});"
            f"const box = node.getBoundingClientRect(); return [box.left + ({x}), box.top + ({y})]; }})()"
        )
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=left, y=top, button="left", clickCount=1)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
