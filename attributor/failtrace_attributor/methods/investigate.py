"""The judge reads an outline, opens and searches steps, and walks back from the symptom to its source.

Each turn is one plain prompt, so any server or command will do. The judge's notes are its memory.
"""

from dataclasses import dataclass

from failtrace.core.run import Run, Step
from failtrace.core.text import one_line
from failtrace.core.verdict import Certainty, Verdict
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import InvalidReply, read_culprit, read_opinion, step_numbers
from failtrace_attributor.judge.exchange import clip
from failtrace_attributor.judge.explorer import RunExplorer
from failtrace_attributor.judge.reply_parser import ParsedReply
from failtrace_attributor.judge.session import JudgeSession, NoVerdict, Question, no_fault
from failtrace_attributor.judge.transcript import Excerpt, escape
from failtrace_attributor.method import Context

# Up to this many tokens, a run is shown whole: an outline and a second call would cost as much.
ONE_CALL_TOKENS = 9000
MOST_TURNS = 4
_MOST_OPENED, _MOST_LOOKUPS = 8, 3
# The first outline takes this share of the run's tokens. Later ones only give the opened steps a place.
_OUTLINE_SHARE = 0.25
_OUTLINE_TOKENS = range(4000, 12_000)
_LATER_OUTLINE_SHARE = 0.5

_WALK_BACK = (
    "Start from the symptom and walk back through the steps that led to it. Sort the steps that you meet: "
    "a symptom only shows the failure; a carrier passes on or builds on an earlier mistake; a recovered "
    "step was wrong, but was put right or did not matter; a source brings in a mistake of its own that "
    "reaches the end. The decisive step is a source. Before you settle on one, check that what it relied "
    "on was sound, and that the run never got back on course after it."
)
_ASK_FOR_MORE = (
    "Most steps are shortened. You may ask for more, and will then see this outline in a shorter form, with "
    "your trail and what you asked for. Ask at once for all that you need, and no more: your suspects and "
    "what they acted on. Give your best answer so far in any case. It is final when you ask for nothing."
)
_ANSWER_NOW = "This is your last turn: give your answer."
_TRAIL = prompts.text(
    "trail",
    "the steps that matter, from the symptom back, each as: number, symptom or carrier or recovered or "
    "source, and a few words",
)
_ANSWER = prompts.ReplyFormat(_TRAIL, *prompts.BLAME.fields)
_ANSWER_OR_REQUESTS = prompts.ReplyFormat(
    _TRAIL,
    prompts.array("open", "integer", f"up to {_MOST_OPENED} more steps to read in full, or []"),
    prompts.array("search", "string", f"up to {_MOST_LOOKUPS} exact phrases to find in all steps, or []"),
    prompts.array("source_of", "string", f"up to {_MOST_LOOKUPS} numbers, names or ids to trace back, or []"),
    *prompts.BLAME.fields,
)


def attribute(run: Run, context: Context) -> Verdict:
    session = JudgeSession(run, context.judge, "investigate", fold=True)
    return session.verdict(lambda session: _Investigation(session, context.key_free).conclude())


@dataclass(frozen=True)
class _Turn:
    culprit: Step | None
    open: tuple[int, ...] = ()
    lookups: tuple[tuple[str, str], ...] = ()
    """Each is `search` or `source_of`, and its text."""


class _Investigation:
    def __init__(self, session: JudgeSession, key_free: Verdict | None) -> None:
        self._session, self._run = session, session.run
        self._explorer = RunExplorer(session.run)
        self._word_for_word = sum(map(session.transcript.tokens, session.run.steps))
        self._opened: set[int] = set()
        self._looked_up: set[tuple[str, str]] = set()
        self._notes: list[str] = []
        self._trail: str | None = None
        if key_free:
            session.leads = list(key_free.suspects)
            # Weaker evidence is right no more often than chance, and would only mislead.
            if key_free.certainty is Certainty.FIRM:
                self._notes.append(escape(f"An automatic check of step {key_free.when}: {key_free.why}"))

    def conclude(self) -> Verdict:
        session = self._session
        best: tuple[Step, ParsedReply] | None = None
        for number in range(1, MOST_TURNS + 1):
            # The bound on tokens: no more is opened once reading the whole run would have been as cheap.
            last = number == MOST_TURNS or session.tokens_used >= self._word_for_word
            try:
                turn, reply = self._ask(last=last)
            except NoVerdict as reason:
                if best is None:
                    raise
                session.warn(f"This is the judge's answer from before its last turn. {reason}")
                break
            best = (turn.culprit, reply) if turn.culprit else best
            if not last and self._follow_up(turn, reply):
                continue
            if turn.culprit is None:
                raise no_fault(reply)
            break
        assert best is not None
        return session.blame(best[0], read_opinion(best[1]))

    def _ask(self, *, last: bool) -> tuple[_Turn, ParsedReply]:
        if last or self._is_short():
            text = _WALK_BACK if self._trail is None else f"{_WALK_BACK}\n{_ANSWER_NOW}"
            return self._session.ask(Question(text, _ANSWER, self._read_answer, self._show))
        text = f"{_WALK_BACK}\n{_ASK_FOR_MORE}"
        return self._session.ask(Question(text, _ANSWER_OR_REQUESTS, self._read_requests, self._show))

    def _is_short(self) -> bool:
        """A short run is shown whole, unless the judge's window is smaller still."""
        return self._session.transcript.total_tokens <= min(ONE_CALL_TOKENS, self._session.room_for_steps())

    def _read_answer(self, reply: ParsedReply) -> _Turn:
        return _Turn(read_culprit(reply, self._run))

    def _read_requests(self, reply: ParsedReply) -> _Turn:
        asked = dict.fromkeys(step_numbers(reply.get("open")))
        steps = [index for index in asked if index in self._run.positions and index not in self._opened]
        lookups = [
            (kind, text)
            for kind in ("search", "source_of")
            for text in reply.texts(kind)[:_MOST_LOOKUPS]
            if (kind, text) not in self._looked_up
        ]
        try:
            culprit = read_culprit(reply, self._run)
        except InvalidReply:
            if not (steps or lookups):
                raise
            culprit = None
        return _Turn(culprit, tuple(steps[:_MOST_OPENED]), tuple(lookups))

    def _follow_up(self, turn: _Turn, reply: ParsedReply) -> bool:
        """Prepare what the judge asked for, and the step that it blames if it has not seen all of it."""
        steps, seen = set(turn.open), self._session.seen_in_full | self._opened
        if turn.culprit and turn.culprit.index not in seen:
            steps.add(turn.culprit.index)
        if not (steps or turn.lookups) or self._is_short():
            return False
        self._notes += map(self._explorer.inputs, sorted(steps))
        for kind, text in turn.lookups:
            self._notes.append(
                (self._explorer.search if kind == "search" else self._explorer.source_of)(text)
            )
        # The next outline is shorter, and must not hide a step that the judge is still weighing.
        self._opened |= steps | ({turn.culprit.index} if turn.culprit else set())
        self._looked_up.update(turn.lookups)
        self._trail = one_line(f"{reply.get('trail') or ''} {reply.words('reason')}", 3000)
        return True

    def _show(self, room: int) -> Excerpt:
        transcript, steps = self._session.transcript, self._run.steps
        lines = [*self._notes, *([escape(f"Your trail so far: {self._trail}")] if self._trail else [])]
        notes = Excerpt("<notes>\n" + clip("\n".join(lines), room // 4) + "\n</notes>\n" if lines else "")
        room -= notes.tokens
        if self._is_short():
            return transcript.show(steps, room) + notes
        share = int(self._word_for_word * _OUTLINE_SHARE)
        outline_room = min(max(share, _OUTLINE_TOKENS.start), _OUTLINE_TOKENS.stop)
        if self._trail is not None:
            outline_room = int(outline_room * _LATER_OUTLINE_SHARE)
        return transcript.outline(steps, room, outline_room, self._opened) + notes
