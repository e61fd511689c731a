"""The two distributions as users get them: outside the checkout, and with nothing but what they declare."""

import json
import subprocess
import sys
import tomllib

import pytest

from tests.support.cli import failtrace, failtrace_json
from tests.support.needs import ROOT, program

APP = """
import failtrace

@failtrace.tool
def price(item):
    return "41 EUR"

@failtrace.agent("clerk")
def answer():
    return f"A kayak costs {price('kayak').replace('1', '7')}."

with failtrace.run("quote", task="What does a kayak cost?") as run:
    run.answer(answer())
failtrace.mark(expected="41 EUR")
print(failtrace.__file__)
"""
HEAVY = {"duckdb", "grpc", "openai", "langchain_core", "langgraph", "autogen_core", "ag2", "numpy", "psycopg"}


def output(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        output(program("uv"), "venv", "--python", sys.executable, folder / "venv")
        (folder / "app.py").write_text(APP)

    def pip(self, command, *arguments):
        pinned = ("--constraint", ROOT / "constraints.txt") if command == "install" else ()
        return output(program("uv"), "pip", command, "--python", self.python, *pinned, *arguments)

    def run(self, name, *arguments):
        return output(self.python.with_name(name), *arguments, cwd=self.folder)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The file of a distribution, by a pattern. Each wheel is built from its sdist."""
    folder = tmp_path_factory.mktemp("dist")
    for project in (ROOT, ROOT / "instrumentation"):
        output(program("uv"), "build", "--out-dir", folder, project)
    return lambda pattern: next(folder.glob(pattern))


def assert_verified(demo):
    assert "Blamed: researcher" in demo
    assert "verified: corrected" in demo


@pytest.mark.slow
@pytest.mark.parametrize("form", ["whl", "tar.gz", "git"])
def test_run_works_with_the_plain_install_and_demo_with_its_extra(form, built, tmp_path):
    source = f"git+{ROOT.as_uri()}" if form == "git" else built(f"failtrace_otel-*.{form}").as_uri()
    environment = Environment(tmp_path)

    environment.pip("install", f"failtrace-otel @ {source}")
    assert "clerk, step 3" in environment.run("failtrace", "run", environment.python, "app.py")

    environment.pip("install", f"failtrace-otel[demo] @ {source}")
    assert_verified(environment.run("failtrace", "demo"))


@pytest.mark.slow
def test_make_demo_works_in_a_clone_without_symlinks(tmp_path):
    output("git", "clone", "--config", "core.symlinks=false", ROOT, tmp_path / "clone")

    assert_verified(output("make", "demo", f"PYTHON={sys.executable}", cwd=tmp_path / "clone"))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "folder", "git"])
def test_the_tracer_alone_is_light_and_its_runs_are_blamed(form, built, tmp_path):
    source = {
        "wheel": built("failtrace_tracer-*.whl").as_uri(),
        "folder": (ROOT / "instrumentation").as_uri(),
        "git": f"git+{ROOT.as_uri()}#subdirectory=instrumentation",
    }[form]
    environment, env = Environment(tmp_path), {"FAILTRACE_DB": str(tmp_path / "runs.duckdb")}
    environment.pip("install", "--compile-bytecode", f"failtrace-tracer @ {source}")

    installed = {package["name"] for package in json.loads(environment.pip("list", "--format", "json"))}
    assert not installed & {"duckdb", "grpcio", "openai", "click", "protobuf"}
    assert sum(path.stat().st_size for path in (tmp_path / "venv" / "lib").rglob("*")) < 10**7
    assert "warning" not in failtrace("run", environment.python, tmp_path / "app.py", env=env).stderr
    [run] = failtrace_json("list", env=env)
    assert (run["outcome"], run["who"]) == ("failed", "clerk")
    with pytest.raises(AssertionError, match="install failtrace-otel"):
        environment.run("python", "-c", "import failtrace; failtrace.predict_failure")


@pytest.mark.slow
@pytest.mark.parametrize("editable", [False, True], ids=["wheel", "editable"])
def test_both_can_be_installed_and_either_removed(editable, built, tmp_path):
    environment, light = Environment(tmp_path), built("failtrace_tracer-*.whl")
    whole_product_works = ("failtrace", "run", environment.python, "app.py")

    environment.pip("install", *(("--editable", ROOT) if editable else (built("failtrace_otel-*.whl"),)))
    environment.pip("install", light)
    assert "failtrace_tracer" not in environment.run(*whole_product_works)

    environment.pip("uninstall", "failtrace-tracer")
    assert "clerk, step 3" in environment.run(*whole_product_works)

    environment.pip("install", light)
    environment.pip("uninstall", "failtrace-otel")
    traced = failtrace("run", environment.python, "app.py", cwd=tmp_path).stdout
    assert "failtrace_tracer" in traced
    assert "clerk, step 3" in traced


def test_both_distributions_have_one_version():
    files = ROOT / "pyproject.toml", ROOT / "instrumentation" / "pyproject.toml"
    assert len({tomllib.loads(file.read_text())["project"]["version"] for file in files}) == 1


@pytest.mark.parametrize(
    "use", ["import failtrace", "from failtrace.cli import main; main(['--help'], standalone_mode=False)"]
)
def test_nothing_heavy_loads_before_it_is_needed(use):
    loaded = output(sys.executable, "-c", f"{use}; import sys; print(*sys.modules)").splitlines()[-1].split()
    assert "failtrace" in loaded
    assert not HEAVY & set(loaded)
