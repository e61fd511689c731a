"""A verdict in the terminal, shaped like a traceback with the cause first."""

import shlex
import shutil
import textwrap
from collections.abc import Iterator
from contextlib import suppress

import click

from failtrace.core.errors import NotFound
from failtrace.core.run import Outcome, Run, Step
from failtrace.core.store import Store
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Certainty, Evidence, Status, Suspect, Verdict
from failtrace.core.verification import Trial

OTHER_SUSPECTS = 3
READING_LIST = 3
_NAME_WIDTH = 24


def print_verdict(
    verdict: Verdict, run: Run, source: str | None = None, origin_turn: Run | None = None
) -> None:
    """`source` is the file that the run was read from, if it is not stored."""
    if verdict.certainty is Certainty.LEAD:
        body = (_reading_list(verdict, run), _next_command(verdict, run, source))
    else:
        body = (_excerpt(verdict, run), _other_suspects(verdict, run))
    sections = (_headline(verdict, run), _origin_excerpt(verdict, origin_turn), *body)
    click.echo("\n\n".join(text for section in sections if (text := "\n".join(section))))
    for warning in dict.fromkeys(verdict.warnings):
        click.echo(f"{click.style('warning:', fg='yellow')} {_line(warning, 600)}", err=True)


def stored_origin_turn(store: Store, verdict: Verdict | None) -> Run | None:
    with suppress(NotFound):  # It may have been pruned.
        if verdict and verdict.origin:
            return store.run(verdict.origin.trace_id)
    return None


def step_heading(step: Step, name_width: int) -> str:
    kind = step.kind.replace("_", " ")
    return f"{step.index:>3}  {_line(step.agent, _NAME_WIDTH):<{name_width}}  {kind:<11}  "


def name_width(run: Run) -> int:
    return max((len(_line(agent, _NAME_WIDTH)) for agent in {step.agent for step in run.steps}), default=0)


def terminal_width() -> int:
    return max(70, min(shutil.get_terminal_size((110, 24)).columns, 160))


def _line(text: str, limit: int) -> str:
    return one_line(printable(one_line(text, limit)), limit)


def _field(label: str, text: str) -> str:
    wrapped = textwrap.wrap(_line(text, 1200), terminal_width() - 12) or [""]
    return f"  {click.style(f'{label:<8}', dim=True)}  " + ("\n" + " " * 12).join(wrapped)


def _headline(verdict: Verdict, run: Run) -> Iterator[str]:
    origin = verdict.origin
    if verdict.status is Status.BLAMED:
        first = origin or verdict
        place = f"{_line(first.who or '', 60)}, step {first.when}" + (" of an earlier turn" if origin else "")
        if verdict.certainty is Certainty.LEAD:
            yield f"No firm evidence. Start with {click.style(place, fg='yellow', bold=True)}"
        else:
            category = (verdict.category or "other").replace("_", " ")
            yield f"Blamed: {click.style(place, fg='red', bold=True)} ({category})"
    elif verdict.status is Status.INCONCLUSIVE:
        yield click.style("Inconclusive: no step can be blamed", bold=True)
    else:
        yield click.style("No verdict", bold=True)
    if origin:
        took_over = f"{_line(verdict.who or '', 60)} took it over at step {verdict.when} of this one"
        yield _field("origin", f"run {origin.trace_id}; {took_over}")
    fields = {"why": verdict.why, "error": verdict.error, "fix": verdict.fix, "advice": verdict.advice}
    yield from (_field(label, text) for label, text in fields.items() if text)
    if run.symptom:
        where = "" if run.symptom.when is None else f" (step {run.symptom.when})"
        yield _field("symptom", one_line(run.symptom.text, 300) + where)
    if verdict.verification:
        yield _field("replay", _replay_result(verdict))
    yield _field("method", _method(verdict))
    yield _field("trace", verdict.trace_id + (f", span {verdict.span_id}" if verdict.span_id else ""))


def _origin_excerpt(verdict: Verdict, turn: Run | None) -> Iterator[str]:
    if verdict.origin and turn and (position := turn.positions.get(verdict.origin.when)) is not None:
        yield "In that turn:"
        for step in turn.steps[max(position - 1, 0) : position + 1]:
            yield from _step_lines(step, name_width(turn), [], guilty=step.index == verdict.origin.when)


def _reading_list(verdict: Verdict, run: Run) -> Iterator[str]:
    """A lead's first few suspects, each with the words that drew attention to it."""
    suspects = [suspect for suspect in verdict.suspects if suspect.when in run.positions][:READING_LIST]
    if suspects:
        yield "Steps to read, likeliest first:"
    for suspect in suspects:
        quotes = [item for item in suspect.evidence if item.when == suspect.when]
        is_first = suspect.when == verdict.when
        yield from _step_lines(run.step(suspect.when), name_width(run), quotes, guilty=is_first)


def _next_command(verdict: Verdict, run: Run, source: str | None) -> Iterator[str]:
    """The one command that would settle a lead."""
    from failtrace_attributor.judge.traced import traced_model

    source = shlex.quote(source) if source else verdict.trace_id
    is_judged, is_bisected = verdict.model is not None, verdict.verification and verdict.verification.curve
    if not is_judged and (model := traced_model(run)):
        yield f"To settle it, ask {_line(model, 60)}: failtrace attribute {source} --model traced"
    elif run.recorded and run.outcome is Outcome.FAILED and not is_bisected:
        yield f"To settle it: failtrace replay {source} --bisect -- YOUR COMMAND"
    elif not is_judged:
        yield f"To settle it: failtrace attribute {source} --model NAME"


def _method(verdict: Verdict) -> str:
    parts = [verdict.method + (f" with {verdict.model}" if verdict.model else "")]
    if verdict.status is Status.BLAMED:
        parts += (f"{verdict.certainty}", f"confidence {verdict.confidence:.2f}")
    if calls := verdict.usage.calls:
        tokens = verdict.usage.input_tokens + verdict.usage.output_tokens
        parts.append(f"{calls} judge call{'s' * (calls != 1)}, {tokens:,} tokens")
    return ", ".join(parts)


def _replay_result(verdict: Verdict) -> str:
    assert verdict.verification
    tried, curve = verdict.verification.tried, verdict.verification.curve
    flips: list[Trial] = [trial for trial in tried if trial.flipped]
    proven = verdict.verification.when if verdict.verified else None
    proofs = [trial for trial in flips if trial.when == proven and not trial.note]
    if curve and not proofs:
        return f"no step proven in {sum(point.trials for point in curve)} replays"
    if not proofs:
        steps = ", ".join(dict.fromkeys(str(trial.when) for trial in tried if trial.trials)) or "none"
        result = "no correction flipped the outcome"
        if flips:
            result = f"correcting step {flips[0].when} flipped the outcome, but {flips[0].note}"
        return f"not verified: {result} (steps tried: {steps})"
    proof = max(proofs, key=lambda trial: trial.flipped)
    changed, control = ("made anew", "kept") if curve else ("corrected", "unchanged")
    error_rate = verdict.verification.error_rate
    return (
        f"verified: {changed}, the run succeeds {proof.flipped} of {proof.trials} times;"
        f" {control}, {proof.control_flipped} of {proof.control_trials}"
    ) + (f" (error rate {error_rate:.0%})" if curve and error_rate is not None else "")


def _excerpt(verdict: Verdict, run: Run) -> Iterator[str]:
    """The guilty step among its neighbours, the steps that the evidence quotes, and the symptom."""
    if verdict.when is None or verdict.when not in run.positions:
        return
    evidence = [
        item for suspect in verdict.suspects if suspect.when == verdict.when for item in suspect.evidence
    ]
    guilty = run.positions[verdict.when]
    cited = [*(item.when for item in evidence[:6]), *([run.symptom.when] if run.symptom else [])]
    wanted = {guilty - 1, guilty, guilty + 1, *(run.positions[at] for at in cited if at in run.positions)}
    width, previous = name_width(run), None
    for position in sorted(wanted & set(range(len(run.steps)))):
        if previous is not None and position > previous + 1:
            yield click.style("    …", dim=True)
        previous, step = position, run.steps[position]
        quotes = [item for item in evidence if item.when == step.index]
        yield from _step_lines(step, width, quotes, guilty=position == guilty)


def _step_lines(step: Step, width: int, quotes: list[Evidence], *, guilty: bool) -> Iterator[str]:
    heading = ("> " if guilty else "  ") + step_heading(step, width)
    room = max(30, terminal_width() - len(heading))
    text = step.content
    if step.error and step.error not in text:
        text = f"{text} [error: {step.error}]".strip()
    quoted = next((item for item in quotes if item.quote.strip() and item.quote in text), None)
    if quoted is None:
        yield click.style(heading + _line(text, room), bold=guilty)
        return
    before, quote, after = _window(text, quoted.quote, room)
    marked = click.style(quote, fg="red" if guilty else "cyan", bold=guilty)
    yield click.style(heading + before, bold=guilty) + marked + click.style(after, bold=guilty)
    rule = f" {_line(quoted.rule, 40)}" if guilty else ""
    yield " " * (len(heading) + len(before)) + click.style(
        "^" * len(quote) + rule, fg="red" if guilty else "cyan"
    )


def _window(text: str, quote: str, room: int) -> tuple[str, str, str]:
    """One line of `text` around `quote`, in three parts."""
    head, _, tail = text.partition(quote)
    quote = _line(quote, room)
    spare = room - len(quote)
    before = _squeezed(head[-room * 4 :]).lstrip()
    after = _squeezed(tail[: room * 4]).rstrip()
    keep = max(spare - len(after), spare // 2)
    if len(before) > keep:
        before = "…" + before[len(before) - keep + 1 :] if keep else ""
    keep = spare - len(before)
    if len(after) > keep:
        after = after[: keep - 1] + "…" if keep else ""
    return before, quote, after


def _squeezed(text: str) -> str:
    # The bars keep white space at either end, which separates the text from the quote.
    return " ".join(f"|{printable(text)}|".split())[1:-1]


def _other_suspects(verdict: Verdict, run: Run) -> Iterator[str]:
    others = [suspect for suspect in verdict.suspects if suspect.when != verdict.when]
    causes = [suspect for suspect in others if suspect.cause]
    # Beside a proven step, the others' scores are next to nothing.
    rest = [] if verdict.verified else [suspect for suspect in others if not suspect.cause][:OTHER_SUSPECTS]
    title = "Suspects:" if verdict.when is None else "Other suspects:"
    for heading, suspects in (("Further, independent causes:", causes), (title, rest)):
        if suspects:
            yield heading
            yield from (_suspect_line(suspect, run) for suspect in suspects)


def _suspect_line(suspect: Suspect, run: Run) -> str:
    start = (
        f"  {suspect.when:>3}  {_line(suspect.who, _NAME_WIDTH):<{name_width(run)}}  {suspect.score:.2f}  "
    )
    if suspect.evidence:
        detail = f"{suspect.evidence[0].rule}: {suspect.evidence[0].quote}"
    else:
        detail = run.step(suspect.when).content if suspect.when in run.positions else ""
    return start + _line(detail, max(30, terminal_width() - len(start)))
