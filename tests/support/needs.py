"""What some tests need beyond Python. Without it they skip with a reason, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
TOOLS = Path(os.environ.get("TEST_TOOLS", ROOT / ".ci" / "tools"))
"""Where `.ci/run` installs servers, models and the Python environments that cannot share ours."""


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"needs ../shared/{relative}")
    return path


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(TOOLS / "conda" / "bin"), os.environ["PATH"]]))
    if not found:
        missing(f"needs {name}; .ci/run installs it")
    return found


def python_of(environment):
    python = TOOLS / environment / "bin" / "python"
    if not python.exists():
        missing(f"needs the {environment} environment; .ci/run installs it")
    return str(python)
