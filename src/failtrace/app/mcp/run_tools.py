"""Tools that read and annotate stored runs. Their docstrings are what the assistant reads."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field, StringConstraints

from failtrace.app.mcp.replies import REPLY_TOKENS, as_json, fenced, paged
from failtrace.core.errors import BadInput
from failtrace.core.labelling import cause_at
from failtrace.core.run import Mark, Outcome, Run, Step
from failtrace.core.store import RunQuery, Store
from failtrace.core.text import one_line
from failtrace.core.verdict import Category, Evidence, Suspect, Verdict
from failtrace_attributor.judge.explorer import RunExplorer
from failtrace_attributor.judge.transcript import Transcript, body, escape, heading
from failtrace_collector.client.connect import connect

RunId = Annotated[str, Field(description="A run's id, a unique start of one, or `last`.")]
Offset = Annotated[int, Field(ge=0, description="Where the page starts.")]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]

_RUNS_PER_PAGE = 20
_STEPS_PER_PAGE = 100
_FINDINGS_SHOWN = 10


class RunTools:
    """Each call opens the store briefly, so that the server never locks other commands out."""

    def __init__(self, db: str) -> None:
        self._db = db

    def list_runs(
        self,
        outcome: Outcome | None = Outcome.FAILED,
        service: str | None = None,
        text: str | None = None,
        offset: Offset = 0,
    ) -> str:
        """List failed runs, newest first. A wrong answer that nobody marked has the outcome `unknown`.

        `text` finds words in the task, the names or the reason.
        """
        query = RunQuery(outcome, service, text=text, replays=False, limit=_RUNS_PER_PAGE + 1, offset=offset)
        with connect(self._db) as store:
            rows = store.summaries(query)
        lines = [
            as_json(
                {
                    "run": row.trace_id,
                    "outcome": row.outcome,
                    "service": one_line(row.service, 60),
                    "task": one_line(row.task, 160),
                    "steps": row.steps,
                    "who": row.who and one_line(row.who, 60),
                    "when": row.when,
                    "certainty": row.certainty,
                }
            )
            for row in rows[:_RUNS_PER_PAGE]
        ]
        more = [f"There are more: offset={offset + _RUNS_PER_PAGE}."] * (len(rows) > _RUNS_PER_PAGE)
        return fenced("\n".join(lines), *more) if rows else "No run matches."

    def get_outline(self, run: RunId, offset: Offset = 0) -> str:
        """Get a run's task, how it failed, and its steps. Those without <step> tags are shortened."""
        with self._open(run) as (_, found):
            transcript, end = Transcript(found, fold=True), offset + _STEPS_PER_PAGE
        header = transcript.header(REPLY_TOKENS // 3).text if offset == 0 else ""
        steps = transcript.outline(found.steps[offset:end], REPLY_TOKENS * 2 // 3, REPLY_TOKENS * 2 // 3)
        more = [f"There are more: offset={end}."] * (end < len(found.steps))
        return fenced(header + steps.text, f"Run {found.trace_id} has {len(found.steps)} steps.", *more)

    def get_evidence(self, run: RunId) -> str:
        """Get a run's current verdict, what automatic checks found, and what its trace lacks.

        A verdict whose certainty is `lead` is only a place to start reading.
        """
        with self._open(run) as (store, found):
            verdict = store.verdict(found.trace_id)
        analysis = RunExplorer(found).analysis
        facts = {
            "outcome": found.outcome,
            "verdict": verdict and _summary(verdict),
            "steps_to_read_first": [suspect.when for suspect in analysis.suspects[:5]],
            "findings": [
                {"when": finding.when, "rule": finding.rule, "why": one_line(finding.why, 400)}
                for finding in analysis.findings[:_FINDINGS_SHOWN]
            ],
            "gaps": [gap.text for gap in found.gaps],
        }
        return fenced(as_json(facts))

    def read_steps(
        self, run: RunId, steps: Annotated[list[int], Field(min_length=1, max_length=50)], offset: Offset = 0
    ) -> str:
        """Read steps in full, each with the steps whose work it used."""
        with self._open(run) as (_, found):
            explorer = RunExplorer(found)
        text = "".join(
            f"<step>{heading(step)}:\n{escape(body(step))}\n</step>\n{explorer.inputs(step.index)}\n"
            for step in (_step(found, index) for index in steps)
        )
        return paged(text, offset)

    def read_instructions(self, run: RunId, offset: Offset = 0) -> str:
        """Read in full the task, the outcome, each agent's instructions, and what was said before the run."""
        with self._open(run) as (_, found):
            return paged(Transcript(found).header(sys.maxsize).text, offset)

    def search_steps(self, run: RunId, text: Phrase, offset: Offset = 0) -> str:
        """Find the steps that hold a phrase, whatever its case. A page has 10 of them."""
        with self._open(run) as (_, found):
            return fenced(RunExplorer(found).search(text, offset))

    def find_source(self, run: RunId, value: Phrase) -> str:
        """Ask where a number, date, name or id came from: the task, a tool, or an agent that made it up."""
        with self._open(run) as (_, found):
            return fenced(RunExplorer(found).source_of(value))

    def mark_run(
        self, run: RunId, failed: bool = True, expected: Prose | None = None, reason: Prose | None = None
    ) -> str:
        """Mark a run as failed or passed. Give the `expected` answer if you know it: replays need it."""
        with self._open(run) as (store, found):
            store.mark(found.trace_id, Mark(Outcome.FAILED if failed else Outcome.PASSED, expected, reason))
            return f"Run {found.trace_id} is now {store.summary(found.trace_id).outcome}."

    def record_verdict(
        self,
        run: RunId,
        step: int,
        why: Prose,
        category: Category = Category.OTHER,
        confidence: Annotated[float, Field(ge=0, le=1)] = 0.5,
        quote: Prose | None = None,
        fix: Prose | None = None,
        advice: Prose | None = None,
    ) -> str:
        """Blame the earliest step whose correction would have made the run pass.

        `quote` is a few of the step's own words. `fix` is the whole corrected step, which a replay can try.
        `advice` is what to change in the program. The verdict is a lead until a replay proves it.
        """
        with self._open(run) as (store, found):
            blamed = _step(found, step)
            if found.outcome is not Outcome.FAILED:
                raise BadInput(f"the run's outcome is {found.outcome}; if it failed, call mark_run first")
            if quote and quote not in body(blamed):
                raise BadInput(f"step {step} does not hold that quote; copy it exactly, or leave it out")
            evidence = [Evidence("judge", step, quote)] if quote else []
            suspect = Suspect.at(blamed, confidence, cause=True, evidence=evidence)
            store.save_verdict(
                Verdict.blaming(
                    found, [suspect], method="mcp", why=why, category=category, fix=fix, advice=advice
                )
            )
            standing = store.verdict(found.trace_id)
        if standing and (standing.method, standing.when, standing.why) != ("mcp", step, why):
            return (
                f"Recorded as a second opinion: a person's label or a proof of step {standing.when} stands."
            )
        return f"Recorded: step {step} of run {found.trace_id} is blamed."

    @contextmanager
    def _open(self, run: str) -> Iterator[tuple[Store, Run]]:
        with connect(self._db) as store:
            yield store, store.run(store.resolve(run))


def _step(run: Run, index: int) -> Step:
    return run.step(cause_at(run, index, None, None, None).when)


def _summary(verdict: Verdict) -> dict[str, object]:
    public = verdict.public()
    keys = ("status", "certainty", "who", "when", "origin", "why", "category", "fix", "advice", "method")
    return {key: one_line(value, 1000) if isinstance(value := public[key], str) else value for key in keys}
