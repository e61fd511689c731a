"""One method's questions about one run: fits them to the budget, records them, builds the verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run, Step
from failtrace.core.text import one_line, well_formed
from failtrace.core.verdict import Certainty, Evidence, Exchange, Suspect, Usage, Verdict
from failtrace_attributor.judge.answers import (
    InvalidReply,
    Opinion,
    may_be_blamed,
    read_culprit,
    read_decisive,
    read_opinion,
)
from failtrace_attributor.judge.client import Judge, PromptTooLong
from failtrace_attributor.judge.context_window import was_cut
from failtrace_attributor.judge.exchange import Flaw, Prompt, Reply, estimate_tokens
from failtrace_attributor.judge.prompts import ONE_STEP, SYSTEM_PROMPT, ReplyFormat
from failtrace_attributor.judge.reply_parser import ParsedReply
from failtrace_attributor.judge.transcript import Excerpt, Transcript

T = TypeVar("T")
Show = Callable[[int], Excerpt]
"""Gives the steps that a question needs, in at most that many tokens."""

FIRM_CONFIDENCE = 0.85
"""A verdict is firm from this stated confidence; see docs/benchmarks/judges.md."""
NO_FAULT = "The judge found no step at fault."
_LEAST_ROOM = 150
# Kept free for the complaint that a second try carries.
_SPARE_TOKENS = 60
_MOST_SUSPECTS = 5
_REPEAT_WORTH_SAVING = 2000


class NoVerdict(Exception):
    """The judge cannot settle this run, and asking again would not help."""


def no_fault(reply: ParsedReply) -> NoVerdict:
    return NoVerdict(f"{NO_FAULT} {one_line(reply.words('reason'), 600)}".strip())


@dataclass(frozen=True)
class Question(Generic[T]):
    text: str
    """Stands outside the fence, so it never holds trace text."""
    format: ReplyFormat
    read: Callable[[ParsedReply], T]
    show: Show | None = None
    """By default, the whole run."""
    system: str = SYSTEM_PROMPT


class JudgeSession:
    def __init__(self, run: Run, judge: Judge | None, method: str, *, fold: bool = False) -> None:
        if judge is None:
            raise FailtraceError(
                f"the method {method} needs a judge: name one with --model or --judge-command"
            )
        self.run = run
        self.transcript = Transcript(run, fold=fold)
        self.candidates = [step for step in run.steps if may_be_blamed(run, step)]
        self.leads: list[Suspect] = []
        """What is suspected so far, which an inconclusive verdict still reports."""
        self.seen_in_full: frozenset[int] = frozenset()
        """The steps that the last prompt held word for word."""
        self._judge = judge.for_run(run)
        self._method = method
        self._warnings: dict[str, None] = dict.fromkeys(self._judge.warnings)
        self._exchanges: list[Exchange] = []
        self._last_prompt = ""
        self._spent = Usage()
        self.tokens_used = 0

    def verdict(self, search: Callable[["JudgeSession"], Verdict]) -> Verdict:
        try:
            if not self.candidates:
                raise NoVerdict("No agent took a step in this run.")
            return search(self)
        except NoVerdict as reason:
            return Verdict.inconclusive(self.run, self.leads, why=str(reason), **self._record())

    def ask(self, question: Question[T], *, again: bool = True) -> tuple[T, ParsedReply]:
        """An invalid answer is asked for once more, and then raises `NoVerdict`."""
        complaint = ""
        while True:
            prompt, reply, fresh = self._consult(question, complaint)
            try:
                if reply.flaw:
                    raise InvalidReply(reply.flaw)
                fields = ParsedReply(reply.text)
                answer = question.read(fields)
            except InvalidReply as problem:
                starved = reply.flaw in (Flaw.CUT, Flaw.EMPTY)
                if complaint or not again:
                    hint = "; a higher --max-tokens may help" if starved else ""
                    raise NoVerdict(f"The judge gave no valid answer: {problem}{hint}.") from None
                if starved:
                    self._judge.window.allow_longer_replies()
                complaint = (
                    f"\n\nYour last reply could not be used, because {problem}. Answer again, briefly."
                )
                continue
            if fresh:
                # Only valid answers are kept, under the first form of the question.
                self._judge.cache.put(replace(prompt, user=prompt.user.removesuffix(complaint)), reply)
            return answer, fields

    def ask_who(self, text: str, form: ReplyFormat, show: Show | None = None) -> tuple[Step, ParsedReply]:
        step, fields = self.ask(Question(text, form, lambda fields: read_culprit(fields, self.run), show))
        if step is None:
            raise no_fault(fields)
        return step, fields

    def ask_whether(self, step: Step, text: str, show: Show, *, again: bool = True) -> tuple[bool, Opinion]:
        question = Question(text, ONE_STEP, lambda fields: read_decisive(fields, self.run, step), show)
        decisive, fields = self.ask(question, again=again)
        return decisive, read_opinion(fields)

    def room_for_steps(self) -> int:
        """About how many tokens of steps are sure to fit the judge's window."""
        return self._judge.window.prompt_tokens() // 2

    def warn(self, warning: str) -> None:
        self._warnings[warning] = None

    def blame(self, step: Step, opinion: Opinion) -> Verdict:
        """The judge's other suspects follow the culprit, and then the leads."""
        evidence = {lead.when: lead.evidence for lead in self.leads}
        reasons = {lead.when: lead.why for lead in self.leads}
        quoted = opinion.quote and opinion.quote in step.content
        own = [Evidence("judge", step.index, opinion.quote)] if quoted else []
        suspects = [
            Suspect.at(step, opinion.confidence, cause=True, evidence=[*own, *evidence.get(step.index, ())])
        ]
        # The judge ranks the others without scoring them, so they share what confidence is left.
        score = min(opinion.confidence, 1 - opinion.confidence)
        for other in self._steps([*opinion.other_suspects, *evidence], but=step)[: _MOST_SUSPECTS - 1]:
            score /= 2
            suspects.append(
                Suspect.at(other, score, evidence=evidence.get(other.index, ()), why=reasons.get(other.index))
            )
        # A claim about a step that the judge saw only in part is never firm.
        firm = opinion.confidence >= FIRM_CONFIDENCE and step.index in self.seen_in_full
        return Verdict.blaming(
            self.run,
            suspects,
            why=opinion.reason,
            category=opinion.category,
            fix=opinion.fix,
            advice=opinion.advice,
            certainty=Certainty.FIRM if firm else None,
            **self._record(),
        )

    def _steps(self, numbers: Iterable[int], but: Step) -> list[Step]:
        known = {step.index: step for step in self.candidates if step is not but}
        return [known[number] for number in dict.fromkeys(numbers) if number in known]

    def _record(self) -> dict[str, Any]:
        return {
            "method": self._method,
            "model": self._judge.settings.model,
            "warnings": tuple(self._warnings),
            "usage": self._spent,
            "exchanges": tuple(self._exchanges),
        }

    def _consult(self, question: Question[T], complaint: str) -> tuple[Prompt, Reply, bool]:
        """A reply to a prompt that fits, and whether it is fresh from the server."""
        window = self._judge.window
        while True:
            prompt, max_tokens, shown = self._prompt(question, complaint)
            cached = self._judge.cache.get(prompt)
            try:
                reply = cached or self._judge.ask(prompt, max_tokens)
            except PromptTooLong:
                self._spent += Usage(calls=1)
                continue
            self._note(prompt, reply, fresh=cached is None)
            counted = reply.usage.input_tokens
            if reply.flaw is not Flaw.REFUSED and was_cut(prompt, counted):
                advice = "raise its window (OLLAMA_CONTEXT_LENGTH for Ollama) or set --context-tokens"
                self.warn(f"The server seems to cut long prompts without saying so; {advice}.")
                if window.narrow_to_what_was_read(prompt, counted):
                    continue
            self.seen_in_full = shown.whole
            if shown.condensed:
                self.warn("The run was condensed to fit the judge's window or token budget.")
            return prompt, reply, cached is None

    def _prompt(self, question: Question[T], complaint: str) -> tuple[Prompt, int, Excerpt]:
        window, budget = self._judge.window, self._judge.settings.run_budget
        ending = f"</trace>\n\n{question.text}\n\n{question.format.description}"
        # Rounded up, so that a longer step number in the question does not move the rest of the prompt.
        wording = (estimate_tokens(question.system + ending) // 50 + 1) * 50 + _SPARE_TOKENS
        room = window.prompt_tokens() - wording
        if room < _LEAST_ROOM:
            raise NoVerdict("The judge's window is too small for this run, even when it is condensed.")
        left = None if budget is None else budget - self.tokens_used
        max_tokens = window.output_tokens(left)
        if left is not None:
            room = min(room, left - max_tokens - wording)
        if room < _LEAST_ROOM:
            raise NoVerdict(
                f"The run's budget of {budget:,} tokens is too small to finish; raise --run-budget."
            )
        shown = self.transcript.header(max(room // 3, room - self.transcript.total_tokens))
        room -= shown.tokens
        shown += question.show(room) if question.show else self.transcript.show(self.run.steps, room)
        prompt = Prompt(question.system, f"<trace>\n{shown.text}{ending}{complaint}", question.format.schema)
        return prompt, max_tokens, shown

    def _note(self, prompt: Prompt, reply: Reply, fresh: bool) -> None:
        # Cached replies count against the run's budget too, or each retry of a run would get a new one.
        self.tokens_used += reply.usage.input_tokens + reply.usage.output_tokens
        if fresh:
            self._spent += reply.usage
        text = well_formed(self._judge.redact(prompt.text))
        self._exchanges.append(Exchange(_abridged(text, self._last_prompt), reply.text, reply.usage))
        self._last_prompt = text


def _abridged(prompt: str, previous: str) -> str:
    """Leave out a long start that the previous prompt had too, or a scan would store n² steps."""
    same, differs = 0, min(len(prompt), len(previous)) + 1
    while differs - same > 1:
        middle = (same + differs) // 2
        same, differs = (
            (middle, differs) if prompt.startswith(previous[same:middle], same) else (same, middle)
        )
    same = prompt.rfind("\n", 0, same) + 1
    if same < _REPEAT_WORTH_SAVING:
        return prompt
    return f"[the first {same} characters of the previous prompt]\n{prompt[same:]}"
