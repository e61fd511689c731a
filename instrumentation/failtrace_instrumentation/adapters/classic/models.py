"""Calls through `OpenAIWrapper`, which fronts every provider."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autogen.events.client_events import StreamEvent
from autogen.io import IOStream
from autogen.oai.oai_models import ChatCompletion

from failtrace_instrumentation.adapters.classic.chats import selecting
from failtrace_instrumentation.adapters.sdk.completions import write_reply
from failtrace_instrumentation.calls import ModelCall, inside_model_call
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import Message, Reply, from_openai, openai_tool_calls, text_of
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.spans import current


def create(original: Function, wrapper: Any, **config: Any) -> Any:
    if inside_model_call():
        return original(wrapper, **config)
    settings = {**(_first_config(wrapper) or {}), **config}
    model, around = settings.get("model"), current()
    # A chat's summary is asked for outside any turn.
    agent = None if around and around.agent else getattr(config.get("agent"), "name", None)
    provider = settings.get("api_type", "openai")
    with ModelCall(
        model, _messages(config), provider=provider, settings=settings, agent=agent, plumbing=selecting()
    ) as call:
        if reply := call.recorded():
            if settings.get("stream") and reply.text:
                IOStream.get_default().send(StreamEvent(content=reply.text))
            return _to_completion(reply, model)
        response = original(wrapper, **config)
        call.finish(_to_reply(wrapper, response))
        return response


@guarded
def _first_config(wrapper: Any) -> dict[str, Any]:
    return dict(wrapper._config_list[0])


def _messages(config: dict[str, Any]) -> Iterator[Message]:
    for item in config.get("messages") or [{"content": config.get("prompt")}]:
        # A group chat spells out a missing text, where another server's reply would have an empty one.
        is_missing = item.get("tool_calls") and item.get("content") == "None"
        yield from_openai({**item, "content": None} if is_missing else item)


@guarded
def _to_reply(wrapper: Any, response: Any) -> Reply:
    choices = getattr(response, "choices", None) or [None]
    try:
        said = wrapper.extract_text_or_completion_object(response)[0]
    except Exception:
        said = getattr(choices[0], "message", None)  # It fits no response format; the agent will raise next.
    said = said.model_dump() if hasattr(said, "model_dump") else said
    fields = said if isinstance(said, dict) else {"content": said}
    usage = getattr(response, "usage", None)
    counts = usage if isinstance(usage, dict) else getattr(usage, "__dict__", {})
    return Reply(
        text_of(fields.get("content")),
        openai_tool_calls(fields),
        getattr(choices[0], "finish_reason", None),
        counts.get("prompt_tokens", counts.get("input_tokens")),
        counts.get("completion_tokens", counts.get("output_tokens")),
        getattr(response, "model", None),
    )


def _to_completion(reply: Reply, model: str | None) -> Any:
    # Other providers have finish reasons that this class refuses.
    return ChatCompletion(**write_reply(replace(reply, finish_reason=None), {"model": model or ""}))
