"""A scripted LangChain chat model, and small graphs around it."""

import json
import uuid
from itertools import pairwise
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import START, MessagesState, StateGraph


class ScriptedModel(BaseChatModel):
    """`script(messages)` gives text or an AIMessage."""

    script: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _reply(self, messages):
        reply = self.script(messages)
        return AIMessage(reply) if isinstance(reply, str) else reply

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._reply(messages)
        for letter in reply.content:
            yield ChatGenerationChunk(message=AIMessageChunk(letter))
        calls = [
            {"id": call["id"], "name": call["name"], "args": json.dumps(call["args"]), "index": index}
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls))


def asking(tool, **arguments):
    return AIMessage("", tool_calls=[{"id": uuid.uuid4().hex, "name": tool, "args": arguments}])


def speaker(script):
    """A node that adds a model's reply to the chat."""
    model = ScriptedModel(script=script)
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def in_a_row(state=MessagesState, /, **nodes):
    graph = StateGraph(state)
    for name, node in nodes.items():
        graph.add_node(name, node)
    for source, target in pairwise([START, *nodes]):
        graph.add_edge(source, target)
    return graph


def side_by_side(state=MessagesState, /, **nodes):
    graph = StateGraph(state)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph


def ask(text):
    return {"messages": [("user", text)]}
