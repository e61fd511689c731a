"""Carries out a replay plan inside the program. `failtrace.core.replay` states the rules."""

import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Self

from failtrace.core.attributes import INPUT_HASH, TASK
from failtrace.core.replay import (
    PLAN_VARIABLE,
    STOPPED_EXIT_CODE,
    Action,
    CallKind,
    Change,
    Part,
    Plan,
    RecordedCall,
    Result,
    Stop,
    settings_of,
)
from failtrace.core.volatile import Volatile
from failtrace_instrumentation import recorded
from failtrace_instrumentation.calls import ModelCall, Recorded, ToolCall, Turn
from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.enclosed import copy_enclosed
from failtrace_instrumentation.matching import Recording, changed_setting, describe
from failtrace_instrumentation.messages import Reply
from failtrace_instrumentation.spans import OpenSpan, ReplayStopped
from failtrace_instrumentation.typed import Unrecorded, rebuild_error, unpack

_GRACE_SECONDS = 10.0


class Session:
    def __init__(self, plan: Plan, plan_path: Path | None = None) -> None:
        """With `plan_path`, the result is kept beside that file and a stop ends the process."""
        self.plan = plan
        self.result = Result()
        self._path = plan_path
        self._change = plan.change or Change("")
        self._chosen = plan.changed_call
        self._recording = Recording(plan.calls, Volatile(plan.ignore))
        self._turn_outputs: list[str] = []
        self._changed_trace = ""
        self._edited: dict[str, int] = {}
        """For each trace that has met an edit, the time from which recorded calls are out of date."""
        self._reopened = self._tools_to_reopen()
        self._lock = threading.RLock()
        self.watchdog: threading.Timer | None = None

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self | None:
        path = env.get(PLAN_VARIABLE)
        return cls(Plan.read(Path(path)), Path(path)) if path else None

    def saw(self, span: OpenSpan) -> None:
        with self._lock:
            if span.data.trace_id not in self.result.trace_ids:
                self.result.trace_ids.append(span.data.trace_id)
                self._save()

    def answer_model(self, span: ModelCall) -> Reply | None:
        made = _made(span, CallKind.MODEL, span.agent or "", tuple(item.json for item in span.input))
        with self._lock:
            call = self._match(span, made)
            if call is None or self._is_made_again(call):
                self._spend_model_call(made)
                return None
            self._count(live=False)
            if call is not self._chosen or self._change.action is Action.KEEP:
                self._check_usable(call)
                return recorded.reply_of(call)
            if (reply := recorded.changed_reply(call, self._change)) is None:
                self.stop(f"the chosen reply has no tool call number {self._change.position + 1}")
            return reply

    def answer_tool(self, span: ToolCall) -> Recorded | None:
        made = _made_tool(span)
        with self._lock:
            call = self._match(span, made)
            if call and call is self._chosen and self._change.action in (Action.REPLACE, Action.DROP):
                if self._change.part is Part.TOOL_RESULT or self._change.action is Action.DROP:
                    self._skip(call, span)
                    return Recorded(recorded.changed_result(call, self._change))
                made, call = self._redirect(span), None
            is_open = call is None or self._is_made_again(call) or call.span_id in self._reopened
            if is_open and self.plan.runs_live(span.name):
                self._count(live=True)
                return None
            call = call or self._stand_in(made)
            self._skip(call, span)
            try:
                if call.ended_by == "pause" and call.typed:
                    return Recorded(unpack(parsed(call.typed))[0], paused=True)
                self._check_usable(call)
                return Recorded(recorded.result_of(call), failed=call.error_type is not None)
            except Unrecorded as error:
                self.stop(f"{describe(call)} returned a {error}, which a trace cannot hold")

    def pass_over(self, span: ToolCall) -> bool:
        """For a call that the framework has rejected unrun. False if it is the changed step after all."""
        with self._lock:
            same = [call for call in self._recording.identical(_made_tool(span)) if call.error_type]
            if same and same[0] is self._chosen and not self.result.changed:
                if self._change.action not in (Action.KEEP, Action.CUT):
                    return False
                self._reach_change(span)
            if same:
                self._recording.used.add(same[0].span_id)
                self._count(live=False)
            return True

    def may_revise(self, turn: Turn) -> bool:
        chosen = self._chosen
        return bool(
            chosen and chosen.kind is CallKind.TURN and chosen.name == turn.agent and not self.result.changed
        )

    def revise(self, turn: Turn, output: str) -> str | None:
        with self._lock:
            self.saw(turn)
            if not (
                self.may_revise(turn) and self._is_chosen_turn(turn, self._recording.stable_text(output))
            ):
                return None
            self._reach_change(turn)
            self._save()
            keeps = self._change.action in (Action.LIVE, Action.KEEP)
            return None if keeps else recorded.new_text(self._change)

    def stop(self, reason: str, kind: Stop = Stop.UNUSABLE, trace_id: str | None = None) -> NoReturn:
        if self.result.stopped is None:
            self.result.stopped, self.result.stop, self.result.stopped_in = reason, kind, trace_id
            self._save()
            if self._path:
                logging.disable()  # Frameworks log the exit with a long traceback, as if it were a crash.
                # A framework may swallow even an exit, and then wait for ever for the reply.
                self.watchdog = threading.Timer(_GRACE_SECONDS, lambda: os._exit(STOPPED_EXIT_CODE))
                self.watchdog.daemon = True
                self.watchdog.start()
        raise ReplayStopped(STOPPED_EXIT_CODE)

    def _tools_to_reopen(self) -> set[str]:
        """Tool calls that must run, where they may, because a call inside them may not be as recorded."""
        return {
            tool
            for call in self.plan.calls
            if self.plan.allows_edits or call is self._chosen or self._is_made_again(call)
            for tool in call.inside
        }

    def _match(self, span: OpenSpan, made: RecordedCall) -> RecordedCall | None:
        """The recorded call that this one repeats; None if it follows the change."""
        self.saw(span)
        if self.result.stopped:
            self.stop(self.result.stopped)
        for call in self._recording.matches(made):
            if not self._is_untouched(call, made):
                continue
            if setting := changed_setting(call, made):
                if self.plan.allows_edits:
                    return self._meet_edit(call, made)
                self.result.edits.append((call.span_id, f"{describe(made)}: {setting}"))
            self._recording.use(call, made)
            self.result.matched[call.span_id] = made.trace_id
            if call is self._chosen or self._is_made_again(call):
                self._reach_change(span, is_chosen=call is self._chosen)
            return call
        if not (self.result.changed or made.trace_id in self._edited):
            nearest = self._recording.nearest(made)
            if self.plan.allows_edits:
                return self._meet_edit(nearest, made)
            difference = f"{describe(made)}: {self._recording.difference(made, nearest)}"
            if not (nearest and self._is_edit_of_chosen_agent(nearest)):
                self.stop(
                    f"the program has drifted from the recording at {difference}", Stop.DRIFT, made.trace_id
                )
            self.result.edits.append((nearest.span_id, difference))
            self._chosen = nearest
            self._recording.use(nearest, made)
            self._reach_change(span)
        return None

    def _meet_edit(self, nearest: RecordedCall | None, made: RecordedCall) -> RecordedCall | None:
        """From here on this call's trace is live, so the call matches nothing."""
        if made.trace_id not in self._edited:
            self._edited[made.trace_id] = nearest.end_ns if nearest else 0
            difference = f"{describe(made)}: {self._recording.difference(made, nearest)}"
            self.result.edits.append((nearest.span_id if nearest else "", difference))
        if nearest and made.kind is CallKind.MODEL:
            self._recording.use(nearest, made)
        return None

    def _is_edit_of_chosen_agent(self, nearest: RecordedCall) -> bool:
        """Asking for a step anew is how one tries out a new prompt, which all of that agent's calls hold."""
        chosen = self._chosen
        if chosen is None or self._change.action is not Action.LIVE or nearest.other_run:
            return False
        return nearest.kind is chosen.kind is CallKind.MODEL and nearest.name == chosen.name

    def _is_made_again(self, call: RecordedCall) -> bool:
        if self._chosen and self._change.action is Action.CUT:
            return call.start_ns >= self._chosen.start_ns and not call.other_run
        return call is self._chosen and self._change.action is Action.LIVE

    def _is_untouched(self, call: RecordedCall, made: RecordedCall) -> bool:
        """Whether neither the change nor an edit can have had an effect on this call."""
        if made.trace_id in self._edited and call.start_ns >= self._edited[made.trace_id]:
            return False
        if not (self._chosen and self.result.changed):
            return True
        if call.other_run:
            return made.trace_id != self._changed_trace and not self._is_needed_live(made)
        if self._change.action is Action.CUT:
            return call.start_ns <= self._chosen.start_ns
        return call.start_ns < self._chosen.end_ns

    def _is_needed_live(self, made: RecordedCall) -> bool:
        """A later turn's call may equal one of another conversation, and must still be live."""
        return any(not call.other_run for call in self._recording.matches(made)[:1])

    def _reach_change(self, span: OpenSpan, *, is_chosen: bool = True) -> None:
        self.result.changed, self._changed_trace = True, span.data.trace_id
        if is_chosen:
            self.result.changed_span = span.data.span_id

    def _spend_model_call(self, made: RecordedCall) -> None:
        if made.task in self.plan.later_tasks:
            self.stop("the program went on to a later turn", Stop.LATER_TURN, made.trace_id)
        if (spent := self.result.live_model_calls) == self.plan.max_model_calls:
            reason = (
                f"the replay reached its limit of {spent} live model calls; raise it with --max-model-calls"
            )
            self.stop(reason, Stop.CALL_LIMIT, made.trace_id)
        self.result.live_model_calls += 1
        self._count(live=True)

    def _stand_in(self, made: RecordedCall) -> RecordedCall:
        """For a tool that may not run after the change: the same recorded call, or else a stub."""
        call, stub = self._recording.same_tool_call(made), self._recording.stub_for(made)
        if call is None and stub and self.plan.stubs(made.name):
            call = stub
            self.result.stubbed = sorted({*self.result.stubbed, made.name})
        if call is None:
            offer = f"answer it with the tool's recorded result with --stub-tools {made.name}, or " * bool(
                stub
            )
            offer += f"let it really run with --live-tools {made.name}"
            reason = f"{describe(made)} is not in the recording; {offer}"
            self.stop(reason, Stop.BLOCKED_TOOL, made.trace_id)
        self._recording.used.add(call.span_id)
        return call

    def _redirect(self, span: ToolCall) -> RecordedCall:
        name, arguments = recorded.read_call(self._change.text, span.name)
        if name != span.name or not isinstance(arguments, dict) or not span.redirectable:
            self.stop(
                f"the program's own code calls {span.name} here, so only its named arguments can change"
            )
        span.redirect(arguments)
        return _made_tool(span)

    def _is_chosen_turn(self, turn: Turn, output: str) -> bool:
        """By its output, since parallel turns end in any order; by its place if that output is new."""
        turns = [call for call in self.plan.calls if call.kind is CallKind.TURN and call.name == turn.agent]
        running = set(self._chosen.inside if self._chosen else ())  # Turns in other tools do not come.
        turns = [call for call in turns if running.issuperset(call.inside)]
        spoken = sorted((call for call in turns if call.output is not None), key=lambda call: call.end_ns)
        if self._chosen not in spoken:
            return False
        outputs = [self._recording.stable_text(call.output or "") for call in spoken]
        place = spoken.index(self._chosen)
        self._turn_outputs.append(output)
        if output == outputs[place]:
            return self._turn_outputs.count(output) == outputs[: place + 1].count(output)
        return output not in outputs and len(self._turn_outputs) == place + 1

    def _check_usable(self, call: RecordedCall) -> None:
        if call.output is None and call.error_type:
            raise rebuild_error(call.error_type, call.error, parsed(call.typed))
        if call.output is None:
            self.stop(f"{describe(call)} never ended in the recording")
        if lost := recorded.lost_from(call):
            self.stop(f"the recorded output of {describe(call)} holds {lost}, so it cannot be used")

    def _skip(self, call: RecordedCall, span: ToolCall) -> None:
        for copy in copy_enclosed(call, span):
            self.result.replayed_calls += INPUT_HASH in copy.attributes
            if span.tracer:
                copy.origin = span.tracer.bridge.origin
                span.tracer.exporter.add(copy)
        # Or a later call with the same input would be taken for one of these.
        self._recording.used.update(each.span_id for each in self.plan.calls if call.span_id in each.inside)
        self._count(live=False)

    def _count(self, live: bool) -> None:
        self.result.live_calls += live
        self.result.replayed_calls += not live
        self._save()

    def _save(self) -> None:
        due = (call for call in self._recording.calls if not (call.inside or call.ended_by or call.other_run))
        missed = next((call for call in due if call.span_id not in self._recording.used), None)
        if self._chosen:
            missed = missed if missed and missed.start_ns < self._chosen.start_ns else self._chosen
        self.result.missed = (
            describe(missed) if missed and not (self.result.changed or self._edited) else None
        )
        if self._path:
            self.result.write(self._path)


def _made(span: OpenSpan, kind: CallKind, name: str, texts: tuple[str, ...]) -> RecordedCall:
    task, outer = "", span.parent
    while outer:
        task, outer = outer.attributes.get(TASK) or task, outer.parent
    return RecordedCall(
        "",
        kind,
        name,
        0,
        0,
        span.attributes.get(INPUT_HASH, "?"),
        texts,
        trace_id=span.data.trace_id,
        task=task,
        settings=settings_of(span.attributes),
    )


def _made_tool(span: ToolCall) -> RecordedCall:
    return _made(span, CallKind.TOOL, span.name, (span.attributes.get("gen_ai.tool.call.arguments", ""),))
