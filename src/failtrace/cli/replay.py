"""`replay`: run a program again against its stored trace."""

import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from failtrace.cli.options import db_option, json_option, judge_options, setting
from failtrace.core.replay_limits import MAX_MODEL_CALLS, tool_names

if TYPE_CHECKING:
    from failtrace_attributor.judge.settings import JudgeSettings

_TRIALS = 3
_STILL_FAILS = 3


class _Replay(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Without this, `--live-tools TRACE_ID` would take the id for a tool, and the program for the id.
        if "--" not in args[:-1] and not {"-h", "--help"} & set(args) and not ctx.resilient_parsing:
            raise click.UsageError(
                "give the program after --, as in: failtrace replay last -- python app.py", ctx
            )
        if "--" in args:
            ctx.meta["failtrace.command"] = tuple(args[args.index("--") + 1 :])
            args = args[: args.index("--")]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def _tools_option(flag: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def split(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
        return tool_names(given)

    text += ": all, or those named, with commas between."
    return click.option(
        flag, is_flag=False, flag_value="all", multiple=True, metavar="[NAMES]", callback=split, help=text
    )


@click.command(cls=_Replay)
@click.argument("reference", metavar="RUN|FILE")
@click.option("--step", type=int, metavar="N", help="The step to change. Without --with, it is made anew.")
@click.option(
    "--with",
    "text",
    metavar="TEXT",
    help='What the step says instead: a message, a result, or a call such as price({"item": "lamp"}).',
)
@click.option(
    "--bisect", is_flag=True, help="Sample the model to find and prove the step at which the run was lost."
)
@click.option("--check", is_flag=True, help="After an edit: is this failure fixed? Exits with 3 if not.")
@click.option(
    "--verify", is_flag=True, help="Correct the suspects in turn, and store the step that is proven."
)
@click.option("--sensitivity", is_flag=True, help="Show how much the outcome depends on each agent.")
@click.option("--inject", is_flag=True, help="Plant faults in a passing run, as examples for `train`.")
@_tools_option("--stub-tools", "Answer a changed call with the tool's recorded result")
@_tools_option("--live-tools", "Let tools really run after the changed step")
@click.option("--expected", metavar="TEXT", help="The right answer, in place of the run's own.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="REGEX",
    help="Text that may differ from the recording, as dates and ids may.",
)
@setting(
    "--trials",
    type=click.IntRange(min=1),
    metavar="N",
    help="Replays of each change. By default 3, and for --check 5 or as many as rule out luck.",
)
@setting(
    "--jobs", type=click.IntRange(1, 64), metavar="N", default=1, show_default=True, help="Replays at once."
)
@click.option(
    "--cold", is_flag=True, help="Start each replay anew, and not from a process with its frameworks loaded."
)
@click.option(
    "--faults",
    type=click.IntRange(min=1),
    metavar="N",
    default=30,
    show_default=True,
    help="How many faults --inject tries.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where the SVG goes. By default, bisect-TRACE_ID.svg or sensitivity-TRACE_ID.svg.",
)
@setting(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    default=300,
    show_default=True,
    help="The time limit of one replay.",
)
@setting(
    "--max-model-calls",
    type=click.IntRange(min=0),
    metavar="N",
    default=MAX_MODEL_CALLS,
    show_default=True,
    help="The limit on live model calls in one replay.",
)
@setting(
    "--max-replays",
    type=click.IntRange(min=1),
    metavar="N",
    default=150,
    show_default=True,
    help="The limit on replays, for --bisect and --verify.",
)
@judge_options
@db_option
@json_option
def replay(
    reference: str,
    step: int | None,
    text: str | None,
    bisect: bool,
    check: bool,
    verify: bool,
    sensitivity: bool,
    inject: bool,
    stub_tools: tuple[str, ...],
    live_tools: tuple[str, ...],
    expected: str | None,
    ignore: tuple[str, ...],
    trials: int | None,
    jobs: int,
    cold: bool,
    faults: int,
    plot: Path | None,
    timeout: float,
    max_model_calls: int,
    max_replays: int,
    judge: "JudgeSettings | None",
    db: str,
    as_json: bool,
) -> None:
    """Run a program again against its trace: prove the blame, check a fix, or try a change.

    \b
      failtrace replay last --bisect --stub-tools refund -- python app.py
      failtrace replay last --check --stub-tools refund -- python app.py
      failtrace replay last --step 3 --with "It costs 150 USD." -- python app.py

    Model and tool calls before the changed step are answered from the trace, and not made. After it,
    model calls are live. A tool then runs only if --live-tools allows it. Any other is answered from
    the trace if the same call is there or --stub-tools names it, and otherwise stops the replay. With no
    option, no call is made and no key is needed.

    The program's untraced code always runs again, in every replay: whatever it writes, sends or pays
    for outside a traced tool, it does again.
    """
    is_repeated = bisect or check or verify or sensitivity or inject
    if (step is not None and not check) + bisect + check + verify + sensitivity + inject > 1:
        raise click.UsageError(
            "choose one of --bisect, --verify, --check, --step, --sensitivity and --inject"
        )
    if text is not None and (step is None or check):
        raise click.UsageError("--with needs --step, and does not go with --check")
    if plot and not (sensitivity or bisect):
        raise click.UsageError("--plot needs --bisect or --sensitivity")
    is_file = Path(reference).is_file() or bool(Path(reference).suffix)
    if is_file and inject:
        raise click.UsageError(
            "--inject stores its examples, so import the file first: failtrace import FILE"
        )

    from failtrace.app.replay.loading import load_original, store_of_file
    from failtrace.app.replay.process import Command
    from failtrace.cli import replay_modes as modes
    from failtrace.cli import replay_proofs as proofs
    from failtrace_attributor.replay.replayer import Replayer, Rules
    from failtrace_attributor.settings import AttributionSettings
    from failtrace_collector.client.connect import connect

    context = click.get_current_context()
    # The program has a process group of its own, which we end on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        previous = signal.signal(number, lambda received, _: sys.exit(128 + received))
        context.call_on_close(partial(signal.signal, number, previous))
    if is_file:
        store, reference = context.with_resource(store_of_file(Path(reference)))
    else:
        store = context.with_resource(connect(db))
    original = load_original(store, reference, expected)
    command = Command(context.meta["failtrace.command"], timeout, jobs=jobs, quiet=is_repeated, warm=not cold)
    rules = Rules(live_tools, stub_tools, ignore, max_model_calls, max_replays)
    replayer, settings = Replayer(original, command, rules), AttributionSettings(judge=judge)
    with command:
        if bisect:
            proofs.bisect(store, replayer, settings, plot, as_json)
        elif verify:
            proofs.verify(store, replayer, settings, trials or _TRIALS, as_json)
        elif check:
            is_fixed = proofs.check(store, replayer, step, trials, as_json)
            sys.exit(0 if is_fixed else _STILL_FAILS)
        elif sensitivity:
            modes.sensitivity(replayer, trials or _TRIALS, plot, as_json)
        elif inject:
            modes.inject(store, replayer, faults, as_json)
        else:
            modes.once(store, replayer, step, text, as_json)
