"""The package as users get it: outside the checkout, and with nothing but what it declares."""

import subprocess
import sys

import pytest

from tests.support.needs import ROOT, program

APP = """
import failtrace

@failtrace.agent("clerk")
def answer():
    return "2 + 2 = 5"

with failtrace.run("sum", task="Add 2 and 2.", expected="4") as run:
    run.answer(answer())
"""


def output(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(params=["wheel", "git"])
def source(request, tmp_path):
    if request.param == "git":
        return f"git+{ROOT.as_uri()}"
    output(program("uv"), "build", "--out-dir", tmp_path, ROOT)  # The wheel is built from the sdist.
    return next(tmp_path.glob("*.whl")).as_uri()


def test_run_works_with_the_plain_install_and_demo_with_its_extra(source, tmp_path):
    uv, programs = program("uv"), tmp_path / "venv" / "bin"
    install = (
        uv,
        "pip",
        "install",
        "--python",
        programs / "python",
        "--constraint",
        ROOT / "constraints.txt",
    )
    output(uv, "venv", "--python", sys.executable, programs.parent)
    (tmp_path / "app.py").write_text(APP)

    output(*install, f"failtrace-otel @ {source}")
    assert "Blamed: clerk" in output(
        programs / "failtrace", "run", programs / "python", "app.py", cwd=tmp_path
    )

    output(*install, f"failtrace-otel[demo] @ {source}")
    assert "Blamed: researcher, step 3" in output(programs / "failtrace", "demo", cwd=tmp_path)


@pytest.mark.parametrize(
    "use", ["import failtrace", "from failtrace.cli import main; main(['--help'], standalone_mode=False)"]
)
def test_nothing_heavy_loads_before_it_is_needed(use):
    loaded = output(sys.executable, "-c", f"{use}; import sys; print(*sys.modules)").splitlines()[-1].split()
    heavy = {
        "duckdb",
        "grpc",
        "openai",
        "langchain_core",
        "langgraph",
        "autogen_core",
        "ag2",
        "numpy",
        "psycopg",
    }
    assert "failtrace" in loaded
    assert not heavy & set(loaded)
