"""Follows docs/tutorial.md: its commands in a shell, its edit and its test."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import eventually, free_port
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_tutorial_goes_from_a_failure_to_a_regression_test_and_pays_once(tmp_path):
    folder, port = shutil.copytree(ROOT / "examples" / "refund_desk", tmp_path / "desk"), free_port()
    text = (ROOT / "docs" / "tutorial.md").read_text().replace("8011", str(port))
    (_, setup), *blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    serve, variables = setup.split(" &\n")
    env = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", variables + script], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with subprocess.Popen(serve.split(), cwd=folder, env=env) as model:
        try:
            eventually(lambda: is_listening(port))
            for language, block in blocks:
                if language == "sh":
                    printed = shell(block)
                elif language == "text":
                    # Counts and wording are sampled.
                    headline = re.sub(r"^Fixed: .*|^.*refunded", "", block.splitlines()[0]) or "Fixed: "
                    assert headline in printed
                elif language == "diff":
                    old, new = (line[1:] for line in block.splitlines())
                    (folder / "desk.py").write_text((folder / "desk.py").read_text().replace(old, new))
                else:
                    (folder / "test_desk.py").write_text(block)
        finally:
            model.kill()

    assert (folder / "refunds.log").read_text() == "order 7731: $204.00\n"
    assert "1 passed" in shell("unset OPENAI_API_KEY; pytest")
