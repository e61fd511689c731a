"""Options that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from failtrace_attributor.judge.settings import JudgeSettings, choose_judge
from failtrace_attributor.registry import METHOD_NAMES
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.location import default_location

_Command = Callable[..., Any]


def setting(flag: str, *names: str, **details: Any) -> Callable[[_Command], _Command]:
    """An option that its `FAILTRACE_*` variable can also set."""
    variable = "FAILTRACE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **details)


db_option = setting(
    "--db",
    metavar="LOCATION",
    default=default_location,
    help="A DuckDB file, a postgresql:// URL or a collector's http:// URL. By default, a file in your"
    " data directory.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _amount(flag: str, text: str) -> Callable[[_Command], _Command]:
    default = getattr(JudgeSettings, flag.removeprefix("--").replace("-", "_"))
    return setting(
        flag, type=click.IntRange(min=1), metavar="N", default=default, show_default=True, help=text
    )


_JUDGE_OPTIONS = (
    setting(
        "--model",
        metavar="NAME",
        help="The judge, or `traced` for the model that the run used. With none, no trace is sent anywhere.",
    ),
    setting(
        "--judge-command",
        "judge_command",
        metavar="CMD",
        help="Judge with a local program: prompt on stdin, reply on stdout. It should have no tools.",
    ),
    setting(
        "--judge-url", "url", metavar="URL", help="Its OpenAI-compatible API. By default, OPENAI_BASE_URL."
    ),
    setting(
        "--api-key", metavar="KEY", help="Its key. By default, its provider's variable or OPENAI_API_KEY."
    ),
    setting(
        "--judge-timeout",
        "judge_timeout",
        type=click.IntRange(1, 10**6),
        metavar="SECONDS",
        default=JudgeSettings.timeout,
        show_default=True,
        help="The time limit of one judge call.",
    ),
    _amount("--max-tokens", "The longest reply. By default, it grows when a reply is cut."),
    _amount("--context-tokens", "The judge's window. Longer runs are condensed."),
    _amount("--concurrency", "Judge calls at once."),
    _amount("--run-budget", "Judge tokens for one verdict."),
    _amount("--day-budget", "Judge tokens for one UTC day. Runs over it wait."),
)
# Option name to field. Two are prefixed, because commands have a `command` and a `timeout` of their own.
_JUDGE_FIELDS = {
    f"judge_{field.name}" if field.name in ("command", "timeout") else field.name: field.name
    for field in fields(JudgeSettings)
}


def judge_options(command: _Command) -> _Command:
    """Passes `judge: JudgeSettings | None`."""

    @functools.wraps(command)
    def with_judge(**options: Any) -> Any:
        chosen = {field: options.pop(name) for name, field in _JUDGE_FIELDS.items()}
        # A judge named by a flag replaces one that a variable names.
        source = click.get_current_context().get_parameter_source
        if (
            source("model") is ParameterSource.COMMANDLINE
            and source("judge_command") is ParameterSource.ENVIRONMENT
        ):
            chosen["command"] = None
        if (
            source("judge_command") is ParameterSource.COMMANDLINE
            and source("model") is ParameterSource.ENVIRONMENT
        ):
            chosen["model"] = None
        return command(judge=choose_judge(**chosen), **options)

    for option in reversed(_JUDGE_OPTIONS):
        option(with_judge)
    return with_judge


def voters_option(text: str) -> Callable[[_Command], _Command]:
    def split(context: click.Context, option: click.Parameter, names: str) -> tuple[str, ...]:
        return tuple(names.replace(",", " ").split())

    return setting("--voters", metavar="NAMES", default="", callback=split, help=text)


trained_option = setting(
    "--trained",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A model that `train --output` wrote. By default, the database's model for the run's service.",
)
encoder_option = setting(
    "--encoder",
    metavar="NAME",
    help="The ONNX sentence encoder to train with: a Hugging Face name, a folder, or none. By default"
    " all-MiniLM-L6-v2, if the embed extra is installed.",
)


def attribution_options(command: _Command) -> _Command:
    """Passes `settings: AttributionSettings`."""

    @setting(
        "--method",
        type=click.Choice(METHOD_NAMES),
        metavar="NAME",
        default="auto",
        show_default=True,
        help=f"One of {', '.join(METHOD_NAMES)}.",
    )
    @voters_option("The methods that ensemble asks, with commas between. By default, all that can run.")
    @trained_option
    @judge_options
    @functools.wraps(command)
    def with_settings(
        method: str,
        voters: tuple[str, ...],
        trained: Path | None,
        judge: JudgeSettings | None,
        **options: Any,
    ) -> Any:
        return command(settings=AttributionSettings(method, judge, voters, trained), **options)

    return with_settings
