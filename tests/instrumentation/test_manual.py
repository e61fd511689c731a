import re
import sys

import pytest

from tests.support import needs
from tests.support.cli import failtrace, failtrace_json


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "listed"),
    [
        ("instrumenting.md", {"outcome": "failed", "who": "buyer"}),
        ("chat-services.md", {"outcome": "failed", "conversation": "chat-7"}),
    ],
)
def test_the_code_in_the_manual_runs(page, listed, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (needs.ROOT / "docs" / page).read_text(), re.S)
    env = {"FAILTRACE_DB": str(tmp_path / "runs.duckdb")}
    failtrace("run", "--", sys.executable, "-c", "\n".join(blocks), env=env)

    [run] = failtrace_json("list", env=env)
    assert {key: run[key] for key in listed} == listed
