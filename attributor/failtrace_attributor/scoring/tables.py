"""Scores as Markdown tables and as a plot."""

from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.core.plots import Bar, BarRow, bar_chart
from failtrace.core.text import printable
from failtrace_attributor.scoring.metrics import Rate, Scores

_KEY = (
    "Figures are percent, by exact match, with 95% intervals in brackets. An abstention or an error counts\n"
    "as wrong. Precision, recall and F1 are of the step. `constant` is the one step number that scores\n"
    "best on that very set."
)


@dataclass(frozen=True, slots=True)
class MethodScores:
    method: str
    scores: Scores
    baseline: bool = False
    model: str | None = None
    training: str | None = None
    """What its trained model had seen, when the benchmark trained one."""


@dataclass(frozen=True, slots=True)
class SetScores:
    name: str
    expected_answer: str
    """Whether methods were given it: `shown` or `hidden`."""
    cases: int
    constant_step: int
    methods: tuple[MethodScores, ...]

    @property
    def title(self) -> str:
        return f"{self.name}: {self.cases} cases, expected answer {self.expected_answer}"

    def label(self, row: MethodScores) -> str:
        if row.method == "constant":
            return f"constant (step {self.constant_step})"
        details = ", ".join(filter(None, (row.model, row.training)))
        return f"{row.method} ({details})" if details else row.method


def markdown(sets: Sequence[SetScores]) -> str:
    return "\n\n".join([*map(_section, sets), _KEY]) + "\n"


def brief_markdown(sets: Sequence[SetScores]) -> str:
    """Accuracy and confidence alone."""
    key = "Figures are percent, by exact match on held-out runs, with 95% intervals in brackets."
    return "\n\n".join([*(_section(scored, brief=True) for scored in sets), key]) + "\n"


def plot(sets: Sequence[SetScores]) -> str:
    rows = [
        BarRow(scored.label(row), (_bar(row.scores.agent), _bar(row.scores.step)), section=scored.title)
        for scored in sets
        for row in scored.methods
    ]
    title = "Accuracy by exact match, with 95% intervals"
    return bar_chart(title, rows, series=("Agent", "Step"), maximum=100, unit="%")


def _section(scored: SetScores, *, brief: bool = False) -> str:
    def table(columns: dict[str, dict[str, str]]) -> str:
        return _table([{"Method": method, **cells} for method, cells in columns.items()])

    every = {scored.label(row): row.scores for row in scored.methods}
    real = {scored.label(row): row.scores for row in scored.methods if not row.baseline}
    parts = [
        f"## {printable(scored.title)}",
        table({method: _accuracy(scores) for method, scores in every.items()}),
    ]
    if not brief:
        parts += [
            table({method: _answers_and_cost(scores) for method, scores in every.items()}),
            "Agent / step accuracy by run length:",
            table({method: _by_length(scores) for method, scores in every.items()}),
        ]
    if real:
        parts += [
            "Step accuracy of the verdicts at or above a confidence, and the share of cases that they cover:",
            table({method: _by_confidence(scores) for method, scores in real.items()}),
        ]
    if loose := {method: scores.substring for method, scores in every.items() if scores.substring}:
        parts += [
            "The reference's substring score, which is not accuracy (it takes 10 as right for 1):",
            table(
                {m: {"Agent": _share(s.agent.value), "Step": _share(s.step.value)} for m, s in loose.items()}
            ),
        ]
    return "\n\n".join(parts)


def _accuracy(scores: Scores) -> dict[str, str]:
    return {
        "Agent": _with_interval(scores.agent),
        "Step": _with_interval(scores.step),
        "Both": _with_interval(scores.both),
        **{f"±{distance}": _share(rate.value) for distance, rate in scores.within.items()},
        "Top 3": _share(scores.top_3.value),
        "MRR": f"{scores.mrr:.2f}",
    }


def _answers_and_cost(scores: Scores) -> dict[str, str]:
    step = scores.retrieval["step"]
    return {
        "Answered": str(scores.answered),
        "Errors": str(scores.errors),
        "Precision": _share(step.precision),
        "Recall": _share(step.recall),
        "F1": _share(step.f1),
        "Calls/case": f"{scores.calls_per_case:.1f}",
        "Tokens/case": f"{scores.input_tokens_per_case + scores.output_tokens_per_case:,.0f}",
        "Seconds/case": f"{scores.seconds_per_case:.3f}",
    }


def _by_length(scores: Scores) -> dict[str, str]:
    return {
        f"{band.steps} steps (n={band.step.cases})": f"{_share(band.agent.value)} / {_share(band.step.value)}"
        for band in scores.by_length
    }


def _by_confidence(scores: Scores) -> dict[str, str]:
    return {
        f"From {band.at_least:g}": f"{_share(band.step.value)} on {band.coverage:.0%}"
        if band.coverage
        else "-"
        for band in scores.by_confidence
    }


def _share(value: float) -> str:
    return f"{100 * value:.1f}"


def _with_interval(rate: Rate) -> str:
    return f"{_share(rate.value)} ({100 * rate.low:.0f}-{100 * rate.high:.0f})"


def _bar(rate: Rate) -> Bar:
    return Bar(round(100 * rate.value, 1), 100 * rate.low, 100 * rate.high)


def _table(rows: Sequence[dict[str, str]]) -> str:
    """Padded, so that it reads in a terminal too."""
    cells = [list(rows[0]), *([printable(cell).replace("|", "\\|") for cell in row.values()] for row in rows)]
    first, *rest = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    lines = [[line[0].ljust(first), *map(str.rjust, line[1:], rest)] for line in cells]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
