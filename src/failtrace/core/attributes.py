"""The `failtrace.*` attributes that instrumentation writes and the collector reads.

Everything else on our spans follows the GenAI conventions. Blame attributes are in
`failtrace.core.blame`.
"""

SCOPE = "failtrace"
"""The instrumentation scope of our spans."""

# On a run's `invoke_workflow` span.
CONVERSATION = "gen_ai.conversation.id"
TASK = "failtrace.task"
EXPECTED = "failtrace.expected"
ANSWER = "failtrace.answer"
REPORTED_OUTCOME = "failtrace.reported.outcome"
"""`failed` or `passed`: the program's own word, from `run.fail`, `run.succeed` or a test."""
REPORTED_REASON = "failtrace.reported.reason"
ENDED_BY = "failtrace.ended_by"
"""Why a span ended early with no error: `pause`, `handoff`, `cancel`, `limit` or `signal`."""
RESUMES = "failtrace.resumes"
"""True on a run that continues the last paused run of its `gen_ai.conversation.id`."""
METADATA = "failtrace.metadata"
"""A JSON object of text values. Tags are under `tags`, with commas between."""

# On a `chat` span.
INPUT = "failtrace.input"
"""The compact form of `gen_ai.input.messages`, as JSON: `{"v": 1, "base", "keep", "messages", "hash"}`.

The whole input is the first `keep` messages of span `base`'s whole input, then `messages`.
"""
PLUMBING = "failtrace.plumbing"
"""True on a call that is no agent's turn, such as a speaker selection. It is replayed, but is no step."""

REQUEST_TOOLS = "failtrace.request.tools"
"""A JSON object: a short hash of each tool's definition, and of `tool_choice` and `response_format`."""

# On `chat` and `execute_tool` spans.
INPUT_HASH = "failtrace.input.hash"
"""Of the call's input before masking; replay matches calls by it."""

# On an `execute_tool` span.
TOOL_TYPE = "gen_ai.tool.type"
HOSTED_TOOL = "extension"
"""The type of a tool that the provider ran within a model call. Replay answers it with that call."""

# On an `execute_tool` span; the second on a `chat` span too.
OUTPUT_TYPE = "failtrace.output.type"
"""How to read `gen_ai.tool.call.result`: `text`, `json`, or `stream` (a JSON list of what was yielded)."""
OUTPUT_TYPED = "failtrace.output.typed"
"""As JSON that keeps Python types: a tool's result, an exception's arguments, or the fields of a
model's reply that the conventions have no place for."""

# On a `handoff` span, whose `gen_ai.agent.name` is the agent that hands off.
HANDOFF_OPERATION = "handoff"
HANDOFF_TO = "failtrace.handoff.to"

# On the resource.
CONTENT_MODE = "failtrace.content"
"""`compact`, `full` or `none`."""
PROCESS = "failtrace.process"
"""A random id, the same for all runs of one process. Replay needs the recordings of them all."""
REPLAY_OF = "failtrace.replay.of"
"""The trace id of the run that this process replays."""
