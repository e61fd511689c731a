"""Builds failtrace-tracer, which takes `failtrace.core` from the folder above.

Its packages install under `failtrace_tracer/`, which a .pth file adds to the end of `sys.path`. So it shares
no file with failtrace-otel: where both are installed the full one is imported, and either can be removed.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "failtrace_tracer"
SHARED = ("failtrace/__init__.py", "failtrace/py.typed", "failtrace/core")


class SharedFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here, included = Path(self.root), build_data["force_include"]
        project = here if (here / "PKG-INFO").exists() else here.parent  # An sdist holds its own copies.
        is_wheel = self.target_name == "wheel"
        for name in SHARED:
            included[str(project / "src" / name)] = f"{FOLDER if is_wheel else 'src'}/{name}"
        included[str(project / "LICENSE")] = f"{FOLDER}/LICENSE" if is_wheel else "LICENSE"
        self._scratch = TemporaryDirectory()
        if is_wheel:
            included[str(here / "failtrace_instrumentation")] = f"{FOLDER}/failtrace_instrumentation"
            path_file = Path(self._scratch.name, f"{FOLDER}.pth")
            path_file.write_text(f"{FOLDER}\n")
            included[str(path_file)] = path_file.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
