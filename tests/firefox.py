"""The system's Firefox, driven by WebDriver BiDi. Playwright needs a build of its own."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from support import free_port, wait_for
from websockets.sync.client import connect


class Firefox:
    def __init__(self, socket):
        self.socket, self.numbers = socket, count()
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.tab = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(120)))["type"] == "event":
            assert reply["params"]["level"] != "error", reply["params"]["text"]
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, address):
        self.call("browsingContext.navigate", context=self.tab, url=address, wait="complete")

    def run(self, function):
        """What a function in JavaScript gives, through JSON."""
        expression = f"(async () => JSON.stringify((await ({function})()) ?? null))()"
        target = {"context": self.tab}
        answer = self.call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def wait_for(self, expression):
        wait_for(lambda: self.run(f"() => {expression}"))


@contextmanager
def running_firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "this test needs Firefox. Install it, as `make test-release` tries to"
    port = str(free_port())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, "--headless", "--profile", profile, "--remote-debugging-port", port]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                wait_for((Path(profile) / "WebDriverBiDiServer.json").exists)
                with connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None) as socket:
                    yield Firefox(socket)
            finally:
                process.terminate()
