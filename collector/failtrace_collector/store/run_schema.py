"""What format 2 changes in the tables of runs, verdicts, marks and labels. `schema` applies it."""

COMMON = """
ALTER TABLE runs ADD COLUMN conversation TEXT;
ALTER TABLE runs ADD COLUMN metadata TEXT;
ALTER TABLE runs ADD COLUMN tags TEXT;
ALTER TABLE runs ADD COLUMN expected TEXT;
ALTER TABLE runs ADD COLUMN risk FLOAT8;
ALTER TABLE runs ADD COLUMN certainty TEXT;
ALTER TABLE runs ADD COLUMN origin_run {id};
ALTER TABLE runs ADD COLUMN origin TEXT;
ALTER TABLE verdicts ADD COLUMN expected TEXT;

UPDATE runs SET words = words || chr(10) || lower(service),
    certainty = CASE WHEN status = 'blamed' THEN CASE WHEN verified THEN 'proven' ELSE 'lead' END END;
"""

# DuckDB scans one mostly empty column quickly, and an index would slow every change to a run.
DUCKDB = ""

POSTGRES = """
CREATE INDEX runs_by_conversation ON runs (conversation, at_ns) WHERE conversation IS NOT NULL;
CREATE INDEX runs_by_origin ON runs (origin_run) WHERE origin_run IS NOT NULL;
"""
