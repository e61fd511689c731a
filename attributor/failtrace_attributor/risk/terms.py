"""A run as weighted terms. They describe only what was said and done, never how the run was judged."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from failtrace.core.run import Outcome, Run, StepKind
from failtrace_attributor.evidence import analyse

Terms = dict[str, Counter[str]]
"""By family. Each family counts equally, so that long messages do not drown out a few tool calls."""

_WORD = re.compile(r"[^\W\d_]{2,30}")
_CHARACTERS_PER_STEP = 4000
_LAST_STEPS = 3
_FEWEST_RUNS = 3
_MOST_TERMS = 8000


def terms_of(run: Run) -> Terms:
    words = [_WORD.findall(step.content[:_CHARACTERS_PER_STEP].lower()) for step in run.steps]
    tools = [step.tool or "" for step in run.steps if step.kind is StepKind.TOOL_CALL]
    said: Counter[str] = Counter()
    arguments: Counter[str] = Counter()
    for step, found in zip(run.steps, words, strict=True):
        if step.kind is StepKind.TOOL_CALL:
            arguments.update(f"argument {word}" for word in found)
        elif step.kind is not StepKind.TOOL_RESULT:
            said.update(f"said {step.agent} {word}" for word in found)
    return {
        "said": said,
        "arguments": arguments,
        "tools": Counter(f"tool {tool}" for tool in tools),
        "order": Counter(f"after {first} {second}" for first, second in pairwise(["", *tools, ""])),
        "ending": Counter(f"ending {word}" for found in words[-_LAST_STEPS:] for word in found),
        "findings": _findings(run),
    }


def _findings(run: Run) -> Counter[str]:
    analysis = analyse(replace(run, outcome=Outcome.UNKNOWN, symptom=None, expected=None))
    terms = Counter(f"failed {one.node.tool} {one.recovered}" for one in analysis.case.failures.values())
    for finding in analysis.findings:
        terms.update([f"found {finding.rule}", f"found {finding.rule} {run.step(finding.when).tool}"])
    return terms or Counter(["found nothing"])


def inverse_frequencies(runs: Sequence[Terms]) -> dict[str, float]:
    counts = Counter(term for terms in runs for family in terms.values() for term in family)
    common = ((term, count) for term, count in counts.most_common(_MOST_TERMS) if count >= _FEWEST_RUNS)
    return {term: round(1 + math.log((1 + len(runs)) / (1 + count)), 4) for term, count in common}


def weighted(terms: Terms, idf: Mapping[str, float]) -> dict[str, float]:
    """TF-IDF, with each family scaled to length 1."""
    vector: dict[str, float] = {}
    for family in terms.values():
        values = {term: (1 + math.log(count)) * idf[term] for term, count in family.items() if term in idf}
        length = math.hypot(*values.values())
        vector.update((term, value / length) for term, value in values.items())
    return vector
