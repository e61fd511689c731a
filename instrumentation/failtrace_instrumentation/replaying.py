"""Carries out a replay plan inside the program. `failtrace.core.replay` states the rules."""

import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Self

from failtrace.core.attributes import INPUT_HASH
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
)
from failtrace_instrumentation import recorded
from failtrace_instrumentation.calls import ModelCall, Recorded, ToolCall, Turn
from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.enclosed import copy_enclosed
from failtrace_instrumentation.matching import Recording, describe, stable_text
from failtrace_instrumentation.messages import Reply
from failtrace_instrumentation.spans import OpenSpan, ReplayStopped
from failtrace_instrumentation.typed import Unrecorded, rebuild_error, unpack

_GRACE_SECONDS = 10.0


class Session:
    def __init__(self, plan_path: Path) -> None:
        self.plan = Plan.read(plan_path)
        self.result = Result()
        self._path = plan_path
        self._change = self.plan.change or Change("")
        self._chosen = self.plan.changed_call
        self._recording = Recording(self.plan.calls)
        self._turn_outputs: list[str] = []
        self._live_model_calls = 0
        self._changed_trace = ""
        self._lock = threading.RLock()
        self.watchdog: threading.Timer | None = None

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self | None:
        return cls(Path(env[PLAN_VARIABLE])) if env.get(PLAN_VARIABLE) else None

    def saw(self, span: OpenSpan) -> None:
        with self._lock:
            if span.data.trace_id not in self.result.trace_ids:
                self.result.trace_ids.append(span.data.trace_id)
                self._save()

    def answer_model(self, span: ModelCall) -> Reply | None:
        made = _made(span, CallKind.MODEL, span.agent or "", tuple(item.json for item in span.input))
        with self._lock:
            call = self._match(span, made)
            if call is None or (call is self._chosen and self._change.action is Action.LIVE):
                if self._live_model_calls == self.plan.max_model_calls:
                    self.stop(f"the replay reached its limit of {self._live_model_calls} live model calls")
                self._live_model_calls += 1
                self._count(live=True)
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
            chosen = call is not None and call is self._chosen and self._change.action is not Action.KEEP
            if call and chosen and self._change.action is not Action.LIVE:
                if self._change.part is Part.TOOL_RESULT or self._change.action is Action.DROP:
                    self._skip(call, span)
                    return Recorded(recorded.changed_result(call, self._change))
                made, call = self._redirect(span), None
            encloses = call is not None and self._chosen is not None and call.span_id in self._chosen.inside
            if (call is None or chosen or encloses) and self.plan.runs_live(span.name):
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
            same = [call for call in self._recording.matches(_made_tool(span), False) if call.error_type]
            if same and same[0] is self._chosen and not self.result.changed:
                if self._change.action is not Action.KEEP:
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
            if not (self.may_revise(turn) and self._is_chosen_turn(turn, stable_text(output))):
                return None
            self._reach_change(turn)
            self._save()
            keeps = self._change.action in (Action.LIVE, Action.KEEP)
            return None if keeps else recorded.new_text(self._change)

    def stop(self, reason: str) -> NoReturn:
        if self.result.stopped is None:
            self.result.stopped = reason
            self._save()
            logging.disable()  # Frameworks log the exit with a long traceback, as if it were a crash.
            # A framework may swallow even an exit, and then wait for ever for the reply.
            self.watchdog = threading.Timer(_GRACE_SECONDS, lambda: os._exit(STOPPED_EXIT_CODE))
            self.watchdog.daemon = True
            self.watchdog.start()
        raise ReplayStopped(STOPPED_EXIT_CODE)

    def _match(self, span: OpenSpan, made: RecordedCall) -> RecordedCall | None:
        """The recorded call that this one repeats; None if it follows the change."""
        self.saw(span)
        if self.result.stopped:
            self.stop(self.result.stopped)
        for call in self._recording.matches(made, loosely=True):
            if call.span_id not in self._recording.used and self._is_untouched(call, span):
                self._recording.used.add(call.span_id)
                if call is self._chosen:
                    self._reach_change(span)
                return call
        if not self.result.changed:
            difference = self._recording.difference(made)
            self.stop(f"the program has drifted from the recording at {describe(made)}: {difference}")
        return None

    def _is_untouched(self, call: RecordedCall, span: OpenSpan) -> bool:
        """Whether the change cannot have had an effect on this call."""
        if not (self._chosen and self.result.changed):
            return True
        if call.other_run:
            return span.data.trace_id != self._changed_trace
        return call.start_ns < self._chosen.end_ns

    def _reach_change(self, span: OpenSpan) -> None:
        self.result.changed, self._changed_trace = True, span.data.trace_id

    def _stand_in(self, made: RecordedCall) -> RecordedCall:
        """For a tool that may not run after the change: any recorded call with the same input."""
        matches = self._recording.matches(made, loosely=False)
        if not matches:
            self.stop(f"{describe(made)} is not in the recording; let it run with --live-tools {made.name}")
        self._recording.used.add(matches[0].span_id)
        return matches[0]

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
        outputs, place = [stable_text(call.output or "") for call in spoken], spoken.index(self._chosen)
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
        self.result.missed = describe(missed) if missed and not self.result.changed else None
        self.result.write(self._path)


def _made(span: OpenSpan, kind: CallKind, name: str, texts: tuple[str, ...]) -> RecordedCall:
    return RecordedCall("", kind, name, 0, 0, span.attributes.get(INPUT_HASH, "?"), texts)


def _made_tool(span: ToolCall) -> RecordedCall:
    return _made(span, CallKind.TOOL, span.name, (span.attributes.get("gen_ai.tool.call.arguments", ""),))
