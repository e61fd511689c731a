"""Classic AutoGen cannot be installed beside ag2, so its tests run in an environment of their own."""

import subprocess
from pathlib import Path

import pytest

from tests.support import needs

pytestmark = pytest.mark.slow


def test_the_classic_suite_passes():
    suite = Path(__file__).with_name("classic_suite.py")
    command = [
        needs.python_of("classic"),
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        suite,
    ]
    result = subprocess.run(command, cwd=needs.ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
