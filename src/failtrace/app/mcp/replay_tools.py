"""Tools that run `failtrace replay`. The program and its limits are the user's, fixed at the start."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from failtrace.app.mcp.replies import fenced
from failtrace.app.mcp.run_tools import Prose, RunId
from failtrace.core.errors import BadInput
from failtrace_attributor.judge.exchange import clip
from failtrace_attributor.judge.transcript import escape
from failtrace_collector.client.connect import connect

_LOG_TOKENS = 1200


class ReplayTools:
    def __init__(self, db: str, command: Sequence[str], limits: Sequence[str]) -> None:
        """`limits` are options of `failtrace replay`."""
        self._db, self._command, self._limits = db, command, limits
        self._one_at_a_time = asyncio.Lock()

    async def replay_run(self, run: RunId, step: int | None = None, text: Prose | None = None) -> str:
        """Run the program again from its recording. With `step` and `text`, that step says `text` instead.

        With `step` alone, the model makes that step anew. Model calls after the step are live.
        """
        if text is not None and step is None:
            raise BadInput("text needs a step")
        given = {"step": step, "with": text}
        return await self._replay(
            run, *(f"--{name}={value}" for name, value in given.items() if value is not None)
        )

    async def verify_verdict(self, run: RunId) -> str:
        """Prove the verdict: replay with the blamed step corrected and without, and store what is proven."""
        return await self._replay(run, "--verify")

    async def bisect_run(self, run: RunId) -> str:
        """Find the step at which the chance of success fell. It takes many replays with live model calls."""
        return await self._replay(run, "--bisect")

    async def check_fix(self, run: RunId) -> str:
        """After you changed the program: does this failed run pass now?"""
        return await self._replay(run, "--check")

    async def _replay(self, run: str, *options: str) -> str:
        # Only a stored run's id goes on, so the assistant can pass neither a file nor an option.
        run_id = await asyncio.to_thread(self._resolve, run)
        arguments = ["replay", run_id, "--json", *options, *self._limits, "--", *self._command]
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "failtrace", *arguments),
                stdin=asyncio.subprocess.DEVNULL,  # Our own stdin and stdout carry the protocol.
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env={**os.environ, "FAILTRACE_DB": self._db},
            )
            try:
                result, log = (data.decode(errors="replace") for data in await process.communicate())
            finally:
                # If the call was cancelled. On this signal, `replay` ends the program too.
                with suppress(ProcessLookupError):
                    process.terminate()
        reply = fenced(escape(f"{result}\n{clip(log, _LOG_TOKENS)}"))
        if not result.strip():
            raise BadInput(f"the replay gave no result:\n{reply}")
        return reply

    def _resolve(self, run: str) -> str:
        with connect(self._db) as store:
            return store.resolve(run)
