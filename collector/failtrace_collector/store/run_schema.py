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
CREATE TABLE risk_models (service TEXT PRIMARY KEY, created_at FLOAT8 NOT NULL, document {bytes});

ALTER TABLE marks RENAME TO marks_1;
CREATE TABLE marks (
    trace_id {id} NOT NULL, created_at FLOAT8 NOT NULL, document {bytes}, undone BOOLEAN NOT NULL,
    service TEXT, conversation TEXT);
CREATE INDEX marks_by_trace ON marks (trace_id);
INSERT INTO marks SELECT trace_id, created_at, document, FALSE, NULL, NULL FROM marks_1;
DROP TABLE marks_1;

ALTER TABLE labels RENAME TO labels_1;
CREATE TABLE labels (
    trace_id {id} NOT NULL, created_at FLOAT8 NOT NULL, outline {bytes}, document {bytes},
    undone BOOLEAN NOT NULL);
CREATE INDEX labels_by_trace ON labels (trace_id);
INSERT INTO labels SELECT trace_id, created_at, outline, document, FALSE FROM labels_1;
DROP TABLE labels_1;

UPDATE runs SET words = words || chr(10) || lower(service),
    certainty = CASE WHEN status = 'blamed' THEN CASE WHEN verified THEN 'proven' ELSE 'lead' END END;
"""

# DuckDB scans one mostly empty column quickly, and an index would slow every change to a run.
DUCKDB = ""

POSTGRES = """
CREATE INDEX runs_by_conversation ON runs (conversation, at_ns) WHERE conversation IS NOT NULL;
CREATE INDEX runs_by_origin ON runs (origin_run) WHERE origin_run IS NOT NULL;
CREATE INDEX marks_by_conversation ON marks (conversation) WHERE conversation IS NOT NULL;
"""
