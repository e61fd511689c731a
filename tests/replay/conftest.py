import json
import os
import sys
import textwrap
from contextlib import chdir
from types import SimpleNamespace
from unittest import mock

import pytest

from failtrace.cli import main

SHOP = """
    import os, sys, time
    import failtrace

    FAULT = os.environ.get("FAULT", "")

    def log(call):
        with open(sys.argv[0] + ".log", "a") as file:
            print(call, file=file)

    @failtrace.tool
    def price(item):
        log(f"price {item}")
        return {"lamp": "150 USD", "desk": "420 USD"}.get(item, "35 USD")

    @failtrace.tool
    def multiply(a, b):
        log(f"multiply {a} {b}")
        return a * b

    def number(text):
        return next((int(word) for word in text.split() if word.isdigit()), 0)

    @failtrace.agent
    def clerk(item):
        rate = number(price(item))
        return f"One costs {180 if FAULT == 'misread' else rate} USD"

    @failtrace.agent
    def greeter():
        return "Welcome to shop 12"

    @failtrace.agent
    def cashier(offer):
        if "wait" in offer:
            time.sleep(600)
        return f"Please pay {multiply(number(offer), 4)} USD"

    for item in sys.argv[1:] or ["lamp"]:
        task = f"What do 4 of the {item} cost?"
        with failtrace.run("sale", task=task, expected=os.environ.get("EXPECTED")) as run:
            offer = clerk(item)
            greeter()
            run.answer(answer := cashier(offer))
        print(answer, end="")
"""


class Shop:
    """A program that logs each tool call that it really makes. As it comes, it has no framework or model."""

    def __init__(self, folder, capture):
        self._capture = capture
        self.path, self._log = folder / "shop.py", folder / "shop.py.log"
        self.write(SHOP)
        self.env = {"FAILTRACE_DB": str(folder / "runs.duckdb"), "EXPECTED": "600 USD", "FAULT": "misread"}
        self.arguments = []

    def write(self, source):
        self.path.write_text(textwrap.dedent(source))
        return self

    def edit(self, old, new):
        assert old in self.path.read_text()
        return self.write(self.path.read_text().replace(old, new))

    def record(self, *arguments, **env):
        self.env, self.arguments = self.env | env, arguments
        self.failtrace("run", "--", sys.executable, self.path, *arguments)
        return self

    def replay(self, *options, run="last", expect=0):
        self._log.write_text("")
        command = (sys.executable, self.path, *self.arguments)
        return self.failtrace("replay", run, *options, "--", *command, expect=expect)

    def failtrace(self, *arguments, expect=0):
        """In this process, which saves a second a command. The program still gets one of its own."""
        with mock.patch.dict(os.environ, self.env), chdir(self.path.parent), pytest.raises(SystemExit) as end:
            main(list(map(str, arguments)), "failtrace")
        stdout, stderr = self._capture.readouterr()
        assert expect in (None, end.value.code), stdout + stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    def json(self, *arguments):
        return json.loads(self.failtrace(*arguments, "--json").stdout)

    @property
    def calls(self):
        return self._log.read_text().splitlines()


@pytest.fixture
def shop(tmp_path, capfd):
    return Shop(tmp_path, capfd)
