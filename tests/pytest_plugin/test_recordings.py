"""The `failtrace_recording` marker, in a real pytest. The model is scripted."""

import os
import subprocess
import sys

import pytest

from tests.support.model_server import ModelServer

pytestmark = pytest.mark.slow

TESTS = """
import pytest, failtrace
from openai import OpenAI

@failtrace.tool
def pay(amount):
    with open("payments", "a") as file:
        print(amount, file=file)
    return "paid"

def rent(boat):
    messages = [{"role": "user", "content": f"Price a {boat}."}]
    price = OpenAI().chat.completions.create(model="small", messages=messages).choices[0].message.content
    return f"{price} {pay(price)}"

@pytest.mark.failtrace_recording("recordings/rent.json")
@pytest.mark.parametrize("boat", ["kayak", "canoe"])
def test_rent(boat):
    assert rent(boat).endswith("EUR paid")

@pytest.mark.skip
@pytest.mark.failtrace_recording("none.json")
def test_skipped():
    pass

def test_the_next_test_is_left_alone():
    assert failtrace.tool(lambda: 1)() == 1
"""


class Project:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.tests, self.recording = folder / "test_rent.py", folder / "recordings" / "rent.json"
        self.tests.write_text(TESTS)

    def pytest(self, *options, expect=0, **env):
        self.server.requests.clear()
        (self.folder / "payments").write_text("")
        result = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "--strict-markers", "-p", "no:cacheprovider", *options],
            cwd=self.folder,
            env=os.environ | self.server.env | {"GITHUB_STEP_SUMMARY": ""} | env,
            capture_output=True,
            text=True,
        )
        assert result.returncode == expect, result.stdout + result.stderr
        return result.stdout

    def edit(self, old, new):
        self.tests.write_text(self.tests.read_text().replace(old, new))

    @property
    def live(self):
        """How many model calls and payments were really made."""
        return len(self.server.requests), len((self.folder / "payments").read_text().splitlines())


@pytest.fixture
def project(tmp_path):
    with ModelServer(lambda request: "41 EUR" if "in full" not in request.text else "41.00 EUR") as server:
        yield Project(tmp_path, server)


def test_a_recorded_test_runs_offline(project):
    assert "record it with: pytest --failtrace-record" in project.pytest(expect=1)
    assert project.live == (0, 0)
    assert "Recorded in" in project.pytest("--failtrace-record")
    assert project.live == (2, 2)

    output = project.pytest(OPENAI_API_KEY="", OTEL_SDK_DISABLED="true")
    assert ("3 passed, 1 skipped" in output, "Went live" in output, project.live) == (True, False, (0, 0))


def test_an_edit_goes_live_without_side_effects_until_it_is_recorded_anew(project):
    project.pytest("--failtrace-record")
    project.edit("Price a", "Price in full a")
    assert "stub_tools" in project.pytest(expect=1)
    assert project.live == (2, 0)

    project.edit('rent.json"', 'rent.json", stub_tools=["pay"]')
    output = project.pytest("--failtrace")
    assert ("Went live" in output, "Stubbed: pay" in output, project.live) == (True, True, (2, 0))

    project.pytest("--failtrace-record")
    assert project.live == (2, 0)
    project.pytest()
    assert project.live == (0, 0)


def test_a_failing_test_keeps_its_recording_and_a_damaged_one_is_named(project):
    project.recording.parent.mkdir()
    project.recording.write_text('{"resourceSpans": [')
    assert "rent.json" in project.pytest("--tb=short", expect=1).partition("failtrace_recording:")[2]
    assert project.live == (0, 0)

    project.edit("EUR paid", "USD paid")
    assert "Not recorded" in project.pytest("--failtrace-record", expect=1)
    assert project.recording.read_text() == '{"resourceSpans": ['
