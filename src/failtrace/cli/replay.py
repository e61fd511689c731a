"""`replay`: run a program again against its stored trace."""

import signal
import sys
from functools import partial
from pathlib import Path

import click

from failtrace.cli.options import db_option, json_option, setting

_ALL_TOOLS = ("all", "*")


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


@click.command(cls=_Replay)
@click.argument("trace_id")
@click.option("--step", type=int, metavar="N", help="The step to change. Without --with, it is made anew.")
@click.option(
    "--with",
    "text",
    metavar="TEXT",
    help='What the step says instead: a message, a result, or a call such as price({"item": "lamp"}).',
)
@click.option(
    "--verify", is_flag=True, help="Correct the suspects in turn, and store the step that is proven."
)
@click.option("--sensitivity", is_flag=True, help="Show how much the outcome depends on each agent.")
@click.option("--inject", is_flag=True, help="Plant faults in a passing run, as examples for `train`.")
@click.option(
    "--live-tools",
    is_flag=False,
    flag_value="all",
    multiple=True,
    metavar="[NAMES]",
    help="Let tools really run after the changed step: all, or those named, with commas between.",
)
@setting(
    "--trials",
    type=click.IntRange(min=1),
    metavar="N",
    default=3,
    show_default=True,
    help="Replays of each change, for --verify and --sensitivity.",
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
    help="Where --sensitivity writes its SVG. By default, sensitivity-TRACE_ID.svg.",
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
    default=100,
    show_default=True,
    help="The limit on live model calls in one replay.",
)
@db_option
@json_option
def replay(
    trace_id: str,
    step: int | None,
    text: str | None,
    verify: bool,
    sensitivity: bool,
    inject: bool,
    live_tools: tuple[str, ...],
    trials: int,
    faults: int,
    plot: Path | None,
    timeout: float,
    max_model_calls: int,
    db: str,
    as_json: bool,
) -> None:
    """Run a program again against its trace: try a change, or prove the blame.

    \b
      failtrace replay last -- python app.py
      failtrace replay last --step 3 --with "It costs 150 USD." -- python app.py
      failtrace replay last --verify --live-tools search,calculate -- python app.py

    Model and tool calls before the changed step are answered from the trace, and not made. After it,
    model calls are live. A tool then runs only if --live-tools allows it; any other is answered from
    the trace if the same call is there, and otherwise stops the replay. With no option, no call is made
    and no key is needed.

    The program's untraced code always runs again, in every replay: whatever it writes, sends or pays
    for outside a traced tool, it does again.
    """
    if (step is not None) + verify + sensitivity + inject > 1:
        raise click.UsageError("choose one of --step, --verify, --sensitivity and --inject")
    if text is not None and step is None:
        raise click.UsageError("--with needs --step")
    if plot and not sensitivity:
        raise click.UsageError("--plot needs --sensitivity")

    from failtrace.cli import replay_modes as modes
    from failtrace.core.replay import ALL_TOOLS
    from failtrace_attributor.replay.original import Original
    from failtrace_attributor.replay.replayer import Program, Replayer
    from failtrace_collector.client.connect import connect

    names = [name for given in live_tools for name in given.replace(",", " ").split()]
    tools = tuple(ALL_TOOLS if name in _ALL_TOOLS else name for name in names)
    context = click.get_current_context()
    program = Program(context.meta["failtrace.command"], tools, timeout, max_model_calls)
    # The program has a process group of its own, which we end on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        previous = signal.signal(number, lambda received, _: sys.exit(128 + received))
        context.call_on_close(partial(signal.signal, number, previous))
    with connect(db) as store:
        replayer = Replayer(Original(store, trace_id), program, quiet=verify or sensitivity or inject)
        if verify:
            modes.verify(store, replayer, trials, as_json)
        elif sensitivity:
            modes.sensitivity(replayer, trials, plot, as_json)
        elif inject:
            modes.inject(store, replayer, faults, as_json)
        else:
            modes.once(store, replayer, step, text, as_json)
