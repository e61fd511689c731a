"""What adapters write: a workflow, an agent's turn, a model call, a tool call and a hand-off.

An adapter that can stand between the program and a call gets replay from one more line:

    with ModelCall(model, [from_openai(item) for item in history], provider="openai") as call:
        if reply := call.recorded():          # only in a replay; raises what the recorded call raised
            return to_framework(reply)        # the span is already finished
        response = original(...)
        call.finish(to_reply(response))
        return response

Translating is the adapter's own code, so it belongs in a `@guarded` function.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from failtrace.core import attributes as names
from failtrace.core.history import WHOLE_INPUT, compact_form, digest, joint_hash, to_json
from failtrace_instrumentation import tracer as tracing
from failtrace_instrumentation.content import as_text, masked_json, omitted, parsed, plain
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import (
    Encoded,
    HostedCall,
    Message,
    Reply,
    answered_call,
    encode,
    message,
)
from failtrace_instrumentation.request_settings import provider_name, request_attributes
from failtrace_instrumentation.spans import CLIENT, OpenSpan, current
from failtrace_instrumentation.typed import pack

_OUTPUT = "gen_ai.output.messages"


class Recorded(NamedTuple):
    """A value that replay supplies. It is wrapped because the value may be None."""

    value: Any
    failed: bool = False
    """The framework had turned the tool's error into this result."""
    paused: bool = False
    """The tool had paused the run, with this question."""


def replaying() -> bool:
    return tracing.active is not None and tracing.active.replay is not None


def when_replaying(install: Callable[[], object]) -> None:
    """For patches that only replay needs: they are made now, or when a replay first begins."""
    if replaying():
        install()
    elif tracing.active:
        tracing.active.replay_patches.append(install)


def stop_replay(reason: str) -> None:
    """For a call that cannot be replayed, and so must not be made. Outside a replay it does nothing."""
    if tracing.active and tracing.active.replay:
        tracing.active.replay.stop(reason)


def inside_model_call() -> bool:
    """True when an adapter further out is already recording the call that is being made."""
    return isinstance(current(), ModelCall)


def handoff(target: str, source: str | None = None, parent: OpenSpan | None = None) -> None:
    span = OpenSpan(names.HANDOFF_OPERATION, target, parent, source)
    span.attributes[names.HANDOFF_TO] = target
    span.end()


def hosted_call(call: HostedCall, model_call: OpenSpan) -> None:
    """Record a tool that the provider ran, as a child of the model call."""
    request = call.request
    span = ToolCall(request.name, request.arguments, call_id=request.id, parent=model_call)
    span.attributes[names.TOOL_TYPE] = names.HOSTED_TOOL
    if call.error:
        span.set_error(call.error, "ToolError")
    span.finish(omitted("the provider does not return this result") if call.result is None else call.result)


class Workflow(OpenSpan):
    """A whole run. Inside another one it is a part of that run."""

    def __init__(
        self,
        name: str,
        task: object = None,
        *,
        parent: OpenSpan | None = None,
        conversation: object = None,
        resumes: bool = False,
    ) -> None:
        tracer, relayed = tracing.active, task if isinstance(self, ImpliedRun) else None
        sampled = tracer.sampled_before(conversation, relayed) if tracer else None
        super().__init__("invoke_workflow", name, parent, sampled=sampled)
        self.attributes["gen_ai.workflow.name"] = name
        self.set_content(names.TASK, task)
        self.set_conversation(conversation)
        if resumes:
            self.attributes[names.RESUMES] = True
        if self.tracer and self.tracer.replay:
            self.tracer.replay.saw(self)

    def finish(self, answer: object = None, ended_by: str | None = None) -> None:
        self.set_content(names.ANSWER, answer)
        self.end(ended_by)


class ImpliedRun(Workflow):
    """A run whose bounds the program has not marked, so it may be the sequel of another."""

    def exchange(self) -> tuple[str, str] | None:
        return self.attributes.get(names.TASK, ""), self.attributes.get(names.ANSWER, "")


class Turn(OpenSpan):
    def __init__(
        self, agent: str, *, parent: OpenSpan | None = None, instructions: str | None = None
    ) -> None:
        super().__init__("invoke_agent", agent, parent, agent)
        if instructions:
            self.set_content("gen_ai.system_instructions", [{"type": "text", "content": instructions}])

    def revised(self, output: object) -> str | None:
        """In a replay that changes this turn, the text that takes the place of `output`; empty to drop it.

        Ask once, before `finish`, and with the same `output` that `finish` would get.
        """
        if self.tracer and self.tracer.replay and output is not None and not self._repeats(output):
            return self.tracer.replay.revise(self, as_text(output, self.tracer.masker))
        return None

    def finish(self, output: object = None, ended_by: str | None = None) -> None:
        self.say(output)
        self.end(ended_by)

    @guarded
    def say(self, output: object) -> None:
        """An output that only repeats the last thing said within the turn is left out."""
        if output is not None and self.records and self.tracer and not self._repeats(output):
            text = as_text(output, self.tracer.masker)
            self.attributes[_OUTPUT] = to_json(
                [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]
            )
            self.note_said(output if isinstance(output, str) else None)

    def _repeats(self, output: object) -> bool:
        return self.has_children and isinstance(output, str) and output == self.last_said


class _Call(OpenSpan):
    def set_error(self, error: BaseException | str, error_type: str = "Error") -> None:
        super().set_error(error, error_type)
        if isinstance(error, BaseException) and not self.ended:
            self._write_typed(list(error.args), None)

    @guarded
    def _write_typed(self, value: object, plain_form: object) -> None:
        if self.records and self.tracer and (packed := pack(value)) != plain_form:
            self.attributes[names.OUTPUT_TYPED] = masked_json(packed, to_json(packed), self.tracer.masker)


class ModelCall(_Call):
    _asked = False

    def __init__(
        self,
        model: str | None,
        messages: Iterable[Message | Encoded],
        *,
        provider: str | None = None,
        settings: Mapping[str, Any] | None = None,
        parent: OpenSpan | None = None,
        agent: str | None = None,
        plumbing: bool = False,
    ) -> None:
        """`messages` is the whole input. A generator that translates runs under the guard."""
        super().__init__("chat", model, parent, agent, CLIENT)
        self.input: list[Encoded] = []
        self.attributes["gen_ai.provider.name"] = provider_name(provider)
        if model:
            self.attributes["gen_ai.request.model"] = model
        if plumbing:
            self.mark_plumbing()
        self._write_settings(settings or {})
        self._write_input(messages)

    def recorded(self) -> Reply | None:
        """In a replay, the reply to use in place of making the call; the span is then finished."""
        if not (self.tracer and self.tracer.replay) or self._asked:
            return None
        self._asked = True
        if reply := self.tracer.replay.answer_model(self):
            self.finish(replace(reply, input_tokens=None, output_tokens=None))  # None were spent.
        return reply

    def finish(self, reply: Reply | None, ended_by: str | None = None) -> None:
        if reply and not self.ended:
            self._write_reply(reply)
        self.end(ended_by)

    def exchange(self) -> tuple[str, str] | None:
        if not (self.records and self.tracer and self.input):
            return None
        return self.input[-1].json, self.tracer.masker.text(self.last_said or "")

    @guarded
    def _write_settings(self, settings: Mapping[str, Any]) -> None:
        self.attributes.update(request_attributes(settings))
        if not self.records:
            self.attributes.pop("gen_ai.request.stop_sequences", None)

    @guarded
    def _write_input(self, messages: Iterable[Message | Encoded]) -> None:
        if not self.tracer:
            return
        masker = self.tracer.masker
        self.input = whole = [
            item if isinstance(item, Encoded) else encode(item, masker) for item in messages
        ]
        texts, digests, keys = zip(*whole, strict=True) if whole else ((), (), ())
        self.attributes[names.INPUT_HASH] = joint_hash(keys)
        if self.parent is None and whole:
            self.sample_as(self.tracer.sampled_before(None, whole[-1].json))
        if self.parent is None and (call_id := answered_call(whole)):
            for asker in self.tracer.sequels.askers(call_id)[:1]:
                self._continue(asker)
        if not self.records:
            return
        is_compact = whole and self.tracer.content == "compact"
        base, keep = self.memory.base_for(self.agent, whole) if is_compact else ("", 0)
        if keep:
            self.attributes[names.INPUT] = compact_form(base, keep, texts[keep:], joint_hash(digests))
        else:
            self.attributes[WHOLE_INPUT] = f"[{','.join(texts)}]"

    @guarded
    def _write_reply(self, reply: Reply) -> None:
        attributes, memory = self.attributes, self.memory
        reason = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
        attributes["gen_ai.response.finish_reasons"] = [reason]
        if reply.model:
            attributes["gen_ai.response.model"] = reply.model
        if reply.input_tokens is not None:
            attributes["gen_ai.usage.input_tokens"] = reply.input_tokens
        if reply.output_tokens is not None:
            attributes["gen_ai.usage.output_tokens"] = reply.output_tokens
        if reply.tool_calls:
            memory.add_requests([(request, self.agent) for request in reply.tool_calls])
            if self.tracer and self.parent is None:
                self.tracer.sequels.note_requests(self, {request.id for request in reply.tool_calls})
        if not (self.records and self.tracer):
            return
        output = [{**message("assistant", reply.text, reply.tool_calls), "finish_reason": reason}]
        attributes[_OUTPUT] = masked_json(output, to_json(output), self.tracer.masker)
        self.note_said(reply.text)
        if reply.native:
            self._write_typed(reply.native, None)
        # Only a call that has ended can be a base: one still open is lost if the process is killed.
        if self.input:
            memory.add_input(self.agent, self.data.span_id, self.input)


class ToolCall(_Call):
    redirectable = False
    """Set by a caller that, after `recorded`, runs the tool with `new_arguments` if there are any."""
    new_arguments: dict[str, Any] | None = None

    def __init__(
        self,
        name: str,
        arguments: object,
        *,
        call_id: str | None = None,
        parent: OpenSpan | None = None,
        agent: str | None = None,
    ) -> None:
        """`arguments` is a value or JSON text. The agent defaults to the one whose model asked."""
        super().__init__("execute_tool", name, parent, agent)
        self.name = self.attributes["gen_ai.tool.name"] = name
        self._write_input(arguments, call_id, agent)

    def recorded(self) -> Recorded | None:
        """In a replay, the result to use in place of running the tool. Finish the span with it as usual."""
        return self.tracer.replay.answer_tool(self) if self.tracer and self.tracer.replay else None

    def pause(self, question: object) -> None:
        self._write_typed([question], None)
        self.end("pause")

    def redirect(self, arguments: dict[str, Any]) -> None:
        self.new_arguments = arguments
        self._write_input(arguments, None, self.agent)

    def finish(self, result: object, ended_by: str | None = None, *, shown: object = None) -> None:
        """`result` is what replay will hand back. `shown`, if given, is what a reader sees in its place."""
        if not self.ended:
            self._write_result(result, result if shown is None else shown)
        self.end(ended_by)

    @guarded
    def _write_input(self, arguments: object, call_id: str | None, agent: str | None) -> None:
        if not self.tracer:
            return
        copy = plain(parsed(arguments))
        for source in [self] if self.parent else self.tracer.sequels.askers(call_id):
            if taken := source.memory.take_request(self.name, call_id, copy):
                call_id, self.agent = taken[0].id, agent or taken[1] or self.agent
                if source is not self:
                    self._continue(source)
                break
        if call_id:
            self.attributes["gen_ai.tool.call.id"] = call_id
        self.attributes[names.INPUT_HASH] = digest(json.dumps([self.name, copy], sort_keys=True)).hex()
        if self.records:
            self.attributes["gen_ai.tool.call.arguments"] = masked_json(
                copy, to_json(copy), self.tracer.masker
            )

    @guarded
    def _write_result(self, result: object, shown: object) -> None:
        if self.records and self.tracer:
            copy = plain(shown)
            self.attributes["gen_ai.tool.call.result"] = as_text(copy, self.tracer.masker)
            self.attributes.setdefault(names.OUTPUT_TYPE, "text" if isinstance(copy, str) else "json")
            self._write_typed(result, copy)
