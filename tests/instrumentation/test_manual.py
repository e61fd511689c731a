import re
import sys

from tests.support import needs
from tests.support.cli import failtrace, failtrace_json


def test_the_code_in_the_manual_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (needs.ROOT / "docs" / "instrumenting.md").read_text(), re.S)
    env = {"FAILTRACE_DB": str(tmp_path / "runs.duckdb")}
    failtrace("run", "--", sys.executable, "-c", "\n".join(blocks), env=env)

    [run] = failtrace_json("list", env=env)
    assert (run["outcome"], run["who"]) == ("failed", "buyer")
