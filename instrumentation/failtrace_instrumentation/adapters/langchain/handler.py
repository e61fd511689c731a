"""Turns LangChain's callbacks into spans. Parents come from run ids, so parallel runs never mix."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage

from failtrace.core.attributes import PLUMBING
from failtrace_instrumentation.adapters.langchain import state, translate
from failtrace_instrumentation.adapters.langchain.commands import State
from failtrace_instrumentation.calls import ImpliedRun, ModelCall, ToolCall, Turn, handoff, stop_replay
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import message
from failtrace_instrumentation.run_context import label_run
from failtrace_instrumentation.spans import OpenSpan, Transparent, current, innermost

_UNNAMED_GRAPH = "LangGraph"
_AGENT_PARTS = frozenset(
    {"agent", "model", "tools", "pre_model_hook", "post_model_hook", "generate_structured_response"}
)
"""Nodes of the prebuilt agents. They are parts of one agent, and so are its middleware's nodes."""
_DEFAULT_PREFIXES, _DEFAULT_SUFFIXES = ("Runnable", _UNNAMED_GRAPH, "<"), ("Chain", "Executor")
"""Of the names that LangChain gives to a chain with a model in it when the program gives none."""
_CONVERSATION_KEYS = ("thread_id", "session_id", "conversation_id")
_LANGCHAINS_KEYS = ("ls_", "lc_", "langgraph_", "checkpoint_", "thread_id", "__")
"""How the metadata keys begin that LangChain adds by itself."""
_CONTROL_FLOW = {
    "GraphRecursionError": "limit",
    "ParentCommand": "handoff",
    "GraphInterrupt": "pause",
    "GraphBubbleUp": "pause",
}

tool_state: ContextVar[State | None] = ContextVar("failtrace_tool_state", default=None)
"""The state that the starting tool is given, which LangChain keeps from callbacks."""


def graph_control_flow(error: BaseException) -> str | None:
    kinds = (kind.__name__ for kind in type(error).__mro__ if kind.__module__.startswith("langgraph."))
    return next((_CONTROL_FLOW[kind] for kind in kinds if kind in _CONTROL_FLOW), None)


class ModelStream(Transparent):
    """Active inside `model.stream()`, where the call's own span may stay active without leaking."""


@dataclass(slots=True)
class Run:
    """One of LangChain's runs. Most are plumbing: they have no span, and `span` is the one around them."""

    span: OpenSpan | None
    top: int
    """The id of the outermost run."""
    name: str = ""
    owns_span: bool = False
    before: state.Before | None = None
    """Of a node."""
    state: State | None = None
    """That a tool was given."""
    named_chain: str | None = None
    """The nearest chain that the program has named, which stands in where there is no agent."""
    paused: bool = False
    namespace: str | None = None
    """LangGraph's name for the execution of a node, which all runs within that node share."""


class Handler(BaseCallbackHandler):
    run_inline = True
    ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}

    def __deepcopy__(self, memo: object) -> "Handler":
        """Programs copy their config, which holds its handlers."""
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return BaseCallbackHandler, ()

    def run_of(self, run_id: UUID | None) -> Run | None:
        return self.runs.get(run_id.int) if run_id else None

    @guarded
    def model_call(self, run_manager: Any) -> ModelCall | None:
        run = self.run_of(run_manager.run_id) if run_manager else None
        return run.span if run and isinstance(run.span, ModelCall) else None

    @guarded
    def activate(self, config: Any) -> None:
        run = self.run_of(getattr(config.get("callbacks"), "parent_run_id", None))
        if run and run.span and not ((around := current()) and around.is_within(run.span)):
            run.span.active().__enter__()  # The context is thrown away afterwards, so nothing is undone.

    @guarded
    def note_pause(self, run_manager: Any) -> None:
        if run_manager and (run := self.run_of(run_manager.run_id)):
            self.runs.get(run.top, run).paused = True

    @guarded
    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        name, metadata = str(kwargs.get("name") or "Runnable"), metadata or {}
        above, namespace = self.run_of(parent_run_id), metadata.get("langgraph_checkpoint_ns")
        if above is None:
            run = self._start_outermost(name, run_id.int, inputs, metadata)
            _label(run.span, metadata, kwargs.get("tags"))
        elif name == metadata.get("langgraph_node") != "__start__" and namespace != above.namespace:
            run = Run(_node_turn(name, above), above.top, name, True, state.Before.of(inputs, name))
        else:
            run = Run(_nearest(above), above.top, name, named_chain=above.named_chain)
        run.namespace = namespace
        if not (name.startswith(_DEFAULT_PREFIXES) or name.endswith(_DEFAULT_SUFFIXES)):
            run.named_chain = name
        self.runs[run_id.int] = run

    @guarded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        run = self.runs.pop(run_id.int, None)
        if not (run and run.owns_span and run.span):
            return
        try:
            if run.before:
                _finish_node(run, outputs, None)
            elif run.paused:
                run.span.end("pause")
            elif isinstance(run.span, ImpliedRun) and run.span.has_children:
                answer = state.answer_of(outputs, run.span)
                if run.span.parent:
                    run.span.memory.graph_result = outputs, answer
                run.span.finish(answer)
            else:
                run.span.discard()  # A prompt template or a parser on its own is no run.
        finally:
            run.span.end()

    @guarded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        run = self.runs.pop(run_id.int, None)
        if not (run and run.owns_span and run.span):
            return
        reason = graph_control_flow(error)
        if reason == "pause" and (top := self.runs.get(run.top)):
            top.paused = True
        elif reason == "handoff" and run.before and run.span.memory.cache.get("handed") is not error:
            run.span.memory.cache["handed"] = error  # It passes through each enclosing node too.
            _finish_node(run, error.args[0], reason)
        if run.top == run_id.int:
            self._abandon_runs_under(run.top)
        run.span.fail(error)

    @guarded
    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **kwargs: Any) -> None:
        in_stream = isinstance(innermost(), ModelStream)
        call = self._start_model(messages[0], run_id, kwargs)
        if in_stream:
            call.active().__enter__()

    @guarded
    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **kwargs: Any) -> None:
        self._start_model(prompts[0], run_id, kwargs)
        stop_replay("the program calls a text-completion model; only chat models can be replayed")

    @guarded
    def on_llm_end(self, response: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.pop(run_id.int, None)) and isinstance(run.span, ModelCall):
            run.span.finish(translate.to_reply(response))

    @guarded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.pop(run_id.int, None)) and isinstance(run.span, ModelCall):
            if isinstance(error, GeneratorExit):  # The program has read enough, and may use it.
                run.span.finish(translate.to_reply(kwargs.get("response")), "cancel")
            run.span.fail(error)

    @guarded
    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        inputs = kwargs.get("inputs")
        name = (serialized or {}).get("name") or kwargs.get("name") or "tool"
        self._start_tool(name, {"input": input_str} if inputs is None else inputs, run_id, kwargs)

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.pop(run_id.int, None)) and isinstance(run.span, ToolCall):
            result, shown = translate.tool_output(output, run.state or {}) or (None, None)
            if isinstance(output, ToolMessage) and output.status == "error":
                run.span.set_error(shown or "", "ToolException")
            run.span.finish(result, shown=shown)

    @guarded
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.pop(run_id.int, None)) and run.owns_span and isinstance(run.span, ToolCall):
            if (
                graph_control_flow(error) == "pause"
                and error.args
                and isinstance(error.args[0], list | tuple)
            ):
                run.span.pause(next((getattr(item, "value", None) for item in error.args[0]), None))
            run.span.fail(error)

    @guarded
    def on_retriever_start(self, serialized: Any, query: str, *, run_id: UUID, **kwargs: Any) -> None:
        above = self.run_of(kwargs.get("parent_run_id"))
        if above and isinstance(above.span, ToolCall):  # The tool's result shows what was found.
            self.runs[run_id.int] = Run(above.span, above.top)
        else:
            self._start_tool(kwargs.get("name") or "retriever", {"query": query}, run_id, kwargs)

    @guarded
    def on_retriever_end(self, documents: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.pop(run_id.int, None)) and run.owns_span and isinstance(run.span, ToolCall):
            run.span.finish(documents, shown=[getattr(item, "page_content", item) for item in documents])

    on_retriever_error = on_tool_error

    def _start_outermost(self, name: str, run_id: int, inputs: Any, metadata: dict[str, Any]) -> Run:
        thread = metadata.get("thread_id")
        is_graph = name == _UNNAMED_GRAPH or thread is not None or "ls_integration" in metadata
        if not is_graph and (around := current()):
            return Run(around, run_id, name)
        conversation = _conversation(metadata)
        resumes = thread is not None and (inputs is None or translate.is_command(inputs))
        task = state.task_of(inputs)
        return Run(ImpliedRun(name, task, conversation=conversation, resumes=resumes), run_id, name, True)

    def _start_model(self, history: Any, run_id: UUID, details: dict[str, Any]) -> ModelCall:
        above, metadata = self.run_of(details.get("parent_run_id")), details.get("metadata") or {}
        parent = _nearest(above)
        parameters = details.get("invocation_params") or {}
        call = ModelCall(
            metadata.get("ls_model_name") or parameters.get("model") or parameters.get("_type"),
            [message("user", history)]
            if isinstance(history, str)
            else translate.input_messages(history, parent),
            provider=metadata.get("ls_provider"),
            settings=parameters,
            parent=None if parent is current() else parent,
            agent=above.named_chain if above and not (parent and parent.agent) else None,
        )
        self.runs[run_id.int] = Run(call, above.top if above else run_id.int, owns_span=True)
        if above is None:
            _label(call, metadata, details.get("tags"))
        return call

    def _start_tool(self, name: str, arguments: Any, run_id: UUID, details: dict[str, Any]) -> None:
        above = self.run_of(details.get("parent_run_id"))
        parent = _nearest(above)
        call_id = details.get("tool_call_id")
        call = ToolCall(name, arguments, call_id=call_id, parent=None if parent is current() else parent)
        call.memory.cache["caller"] = call.agent  # A shared tool node hands off in this agent's name.
        self.runs[run_id.int] = Run(
            call, above.top if above else run_id.int, owns_span=True, state=tool_state.get()
        )

    def _abandon_runs_under(self, top: int) -> None:
        """LangChain does not end every run that is cancelled."""
        for run_id, run in reversed(list(self.runs.items())):
            if run.top == top:
                self.runs.pop(run_id, None)
                if run.owns_span and run.span:
                    run.span.end("cancel")


def _conversation(metadata: dict[str, Any]) -> object:
    return next((metadata[key] for key in _CONVERSATION_KEYS if metadata.get(key) is not None), None)


def _label(span: OpenSpan | None, metadata: dict[str, Any], tags: list[str] | None) -> None:
    own = {key: value for key, value in metadata.items() if not str(key).startswith(_LANGCHAINS_KEYS)}
    if span:
        label_run(span, _conversation(metadata), own | {"tags": list(map(str, tags))} if tags else own)


def _nearest(above: Run | None) -> OpenSpan | None:
    """The span of the enclosing run, or one that the program has opened inside it."""
    around = current()
    if above is None or above.span is None or (around and around.is_within(above.span)):
        return around
    return above.span


def _node_turn(node: str, graph: Run) -> Turn:
    is_hook = node.endswith(state.MIDDLEWARE_HOOKS)
    if node not in _AGENT_PARTS and not is_hook:
        return Turn(node, parent=graph.span)
    owner = graph.name if graph.name != _UNNAMED_GRAPH else graph.span and graph.span.agent
    turn = Turn(owner or ("tools" if node == "tools" else "agent"), parent=graph.span)
    if node == "tools" and not owner:
        turn.agent = None
        turn.mark_plumbing()
    return turn


def _finish_node(run: Run, result: Any, ended_by: str | None) -> None:
    turn = run.span
    assert isinstance(turn, Turn)
    assert run.before is not None
    if _hit_limit(run.name, result):
        turn.end("limit")  # The notice that it adds to the chat is not the agent's word.
        return
    if turn.has_children and turn.agent == run.name and state.only_tool_results(result):
        turn.mark_plumbing()
    # What goes to the parent graph shows in the tool's result.
    if turn.records and not (ended_by and state.only_tool_results(result)):
        news = state.news(result, run.before, turn)
        state.remember(result, run.before, turn)
        turn.say(state.as_output(news))
    for command in filter(translate.is_command, result if type(result) is list else [result]):
        for target in command.goto if isinstance(command.goto, list | tuple) else [command.goto]:
            name = str(getattr(target, "node", target))
            if name != "__end__" and name not in _AGENT_PARTS and not name.endswith(state.MIDDLEWARE_HOOKS):
                handoff(name, turn.memory.cache.get("caller") if PLUMBING in turn.attributes else None, turn)
    turn.end(ended_by)


def _hit_limit(node: str, result: Any) -> bool:
    """LangChain's middlewares that limit model and tool calls can end an agent without an error."""
    return "CallLimitMiddleware" in node and (state.updates_in(result) or {}).get("jump_to") == "end"
