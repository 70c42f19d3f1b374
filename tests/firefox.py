"""Debian's Firefox, driven through WebDriver BiDi, which it speaks without a driver program."""

import itertools
import json
import re
from contextlib import contextmanager

from browsing import CALM, PATIENCE
from commands import Started, until
from websockets.sync.client import connect

# No name is looked up, so it reaches no other host.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    def __init__(self, socket):
        self.socket, self.numbers, self.errors = socket, itertools.count(), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.send(
            "browsingContext.setViewport", context=self.context, viewport={"width": 1280, "height": 800}
        )

    def send(self, method, **params):
        self.socket.send(
            json.dumps({"id": (number := next(self.numbers)), "method": method, "params": params})
        )
        while (message := json.loads(self.socket.recv(PATIENCE))).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def value(self, expression):
        """Once the page is calm. `part(name)` finds a part of the page."""
        finder = "const part = (name) => document.querySelector(`[data-part=${name}]`);"
        script = f"{CALM}.then(() => {{ {finder} return JSON.stringify({expression} ?? null); }})"
        found = self.send(
            "script.evaluate", expression=script, target={"context": self.context}, awaitPromise=True
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def press(self, path, kind="mouse"):
        """Down at the first of the window's positions, and up at the last."""
        first, *others = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in path)
        actions = [first, {"type": "pointerDown", "button": 0}, *others, {"type": "pointerUp", "button": 0}]
        source = {"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": actions}
        self.send("input.performActions", context=self.context, actions=[source])


@contextmanager
def firefox(program, profile):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    with Started(
        [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", 0]
    ) as started:
        address = until(lambda: re.search(r"ws://127.0.0.1:\d+(?=\s)", started.printed()))[0]
        with connect(f"{address}/session", proxy=None, open_timeout=PATIENCE, ping_interval=None) as socket:
            yield Firefox(socket)
