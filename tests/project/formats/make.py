"""Adds the database of a new format version, and what it held: python -m tests.project.formats.make"""

import gzip
import hashlib
import json
import sys
import tempfile
from pathlib import Path

from failtrace_collector.store.schema import MIGRATIONS
from tests.support.cli import failtrace, failtrace_json

HERE = Path(__file__).parent
SHOP = (sys.executable, HERE / "shop.py")


def migration_digest(version):
    return hashlib.sha256(" ".join(repr(MIGRATIONS[:version]).split()).encode()).hexdigest()


def contents(db):
    runs = {}
    for run in failtrace_json("list", "--db", db):
        label = failtrace("label", run["trace_id"], "--json", "--db", db, expect=None).stdout
        shown = failtrace_json("show", run["trace_id"], "--db", db)
        runs[run["trace_id"]] = {**shown, "label": json.loads(label or "null")}
    return runs


def fill(folder):
    env = {"FAILTRACE_DB": str(folder / "runs.duckdb")}
    for item in ("chair", "lamp", "desk", "sofa"):
        failtrace("run", "--", *SHOP, item, env=env)
        if item == "lamp":
            failtrace("mark", "last", "--passed", "--reason", "Checked.", env=env)
        if item in ("desk", "sofa"):
            failtrace("label", "last", "--confirm", env=env)
    failtrace("replay", "last", "--verify", "--trials", 1, "--", *SHOP, "sofa", env=env)
    failtrace("train", "--encoder", "none", env=env)
    failtrace("import", "-", stdin="agent,step,content\nclerk,1,2 + 2 = 5\n", env=env)
    failtrace("db", "backup", folder / "compact.duckdb", env=env)
    return folder / "compact.duckdb"


if __name__ == "__main__":
    version = len(MIGRATIONS)
    with tempfile.TemporaryDirectory() as scratch, open(HERE / f"{version}.duckdb.gz", "xb") as packed:
        db = fill(Path(scratch))
        packed.write(gzip.compress(db.read_bytes(), mtime=0))
        record = {"migrations": migration_digest(version), "runs": contents(db)}
    (HERE / f"{version}.json").write_text(json.dumps(record, indent=1) + "\n")
