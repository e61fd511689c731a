"""Records and replays a LangGraph program without starting a process, which makes many replays cheap."""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from failtrace.core.replay import Plan, recording
from failtrace.core.replay_limits import ALL_TOOLS
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from failtrace_attributor.replay.bisector import Bisector
from failtrace_attributor.replay.original import Original, RecordedRun
from failtrace_attributor.replay.replayer import Execution, Replayer, Rules
from failtrace_collector.assembly import assemble
from failtrace_instrumentation.capture import capture
from failtrace_instrumentation.replaying import Session

_ALL_LIVE = Plan("", (), live_tools=(ALL_TOOLS,), allows_edits=True)


class FunctionModel(BaseChatModel):
    reply: Callable

    @property
    def _llm_type(self):
        return "function"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self.reply(messages)
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])


@dataclass
class Function:
    """The replayer's `Program`."""

    main: Callable
    seconds = 0
    jobs = 1

    def execute(self, plans, expected):
        return [self._start(Session(plan), expected) for plan in plans]

    def record(self):
        execution = self._start(Session(_ALL_LIVE), None)
        (run,) = execution.runs
        return Original(RecordedRun(run, recording(execution.batch)), run)

    def replayer(self, original, **rules):
        return Replayer(original, self, Rules(live_tools=(ALL_TOOLS,), **rules))

    def _start(self, session, expected):
        with capture(session) as spans:
            self.main()
        batch = Batch(spans)
        return Execution(session.result, batch, assemble(batch, Mark(Outcome.UNKNOWN, expected)), 0)


def bisected(program, original):
    """What the key-free default and then `--bisect` make of a failed run."""
    default, replayer = find_method("auto")(original.run, Context()), program.replayer(original)
    bisector = Bisector(replayer, default)
    bisector.search()
    verdict = bisector.verdict()
    return {
        "default": default.when,
        "proven": verdict.when if verdict.verified else None,
        "named": verdict.when,
        "replays": replayer.replays,
        "model_calls": replayer.model_calls,
        "steps": len(original.run.steps),
        "candidates": len(bisector.candidates),
    }
