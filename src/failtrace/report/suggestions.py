"""What to try first against a pattern."""

import re

from failtrace.core.tally import PatternInfo
from failtrace.core.verdict import Category, Certainty
from failtrace.report.document import Command, Phrase, phrase

# For each category: with a tool, and with none.
_ADVICE: dict[str, tuple[str, str]] = {
    Category.INVENTED_VALUE: (
        "Have {tool} refuse a value that is not in the task or an earlier result, and let {who} look it up.",
        "Tell {who} to quote the source of each value, and to say so when it has none. Give it a tool that"
        " looks the value up.",
    ),
    Category.MISREAD_RESULT: (
        "Pass earlier results to {tool} by reference or in code, so that {who} need not copy them.",
        "Give {who} fewer and clearly named fields, with their units, and have it quote the field it uses.",
    ),
    Category.WRONG_CALCULATION: (
        "Have {tool} take the raw numbers and do the arithmetic itself, instead of {who}.",
        "Give {who} a calculator tool, or move its arithmetic into code.",
    ),
    Category.WRONG_TOOL_ARGUMENT: (
        "Tighten the schema of {tool} with enums, units and an example, and have it refuse a bad argument"
        " with a message that {who} can act on.",
        "Give the tools of {who} strict schemas, with enums, units and an example call.",
    ),
    Category.WRONG_TOOL: (
        "Say in the description of {tool} when not to use it, and offer {who} only the tools it needs.",
        "List the tools of {who} in its instructions, each with when to use it.",
    ),
    Category.TOOL_FAILURE: (
        "Call {tool} with the arguments of an example run and fix it there. Give {who} a fallback.",
        "Reproduce the error of {who} from an example run, and give that step a retry or a fallback.",
    ),
    Category.IGNORED_ERROR: (
        "Make an error from {tool} stop the turn or force a retry, so that {who} cannot go on without it.",
        "Tell {who} to retry or report after an error, and never to answer as if the call had worked.",
    ),
    Category.DROPPED_CONSTRAINT: (
        "Make the task's conditions required arguments of {tool}, so that {who} cannot leave one out.",
        "Carry the task's conditions in a field of their own, and check the output of {who} against them.",
    ),
    Category.WRONG_HANDOFF: (
        "Say in the description of {tool} which requests belong there, with an example that {who} got wrong.",
        "Describe to {who} what each agent handles, and add a misrouted request as an example.",
    ),
    Category.BAD_PLAN: ("", "Have {who} check its plan against each part of the task before work starts."),
    Category.MALFORMED_OUTPUT: (
        "Turn on strict function calling for {tool}, and give the parser's error back to {who} for a retry.",
        "Have {who} use structured output, and give it the parser's error for a retry.",
    ),
    Category.LOOP: (
        "Refuse a repeated call to {tool} with the same arguments, and tell {who} what to do instead.",
        "Give {who} an explicit condition for being done, and a way to give up after a few tries.",
    ),
    Category.PREMATURE_STOP: ("", "Let {who} finish only once each part of the task has an answer."),
    Category.CODE_BUG: (
        "Have {who} test its code on a small known case before it runs it with {tool}.",
        "Have {who} test its code on a small known case, and print what it assumes about the data.",
    ),
    Category.BAD_RETRIEVAL: (
        "Check what {tool} returns for an example run: filter out stale sources, or improve the ranking.",
        "Check what {who} retrieves for an example run: filter out stale sources, or improve the ranking.",
    ),
    Category.POLICY_BREACH: (
        "Enforce the rule in the code of {tool}, so that it refuses what {who} may not do.",
        "State the rule in the instructions of {who}, with an example, and check its output against it.",
    ),
    Category.OTHER: (
        "",
        "Compare the step of {who} with a passing replay, and put the difference into its instructions.",
    ),
}
_BY_ERROR = (
    (
        r"rate.?limit|too many requests|quota|\b429\b",
        "Back off and retry when {it} is rate-limited, or cache.",
    ),
    (r"time[d ]*out|deadline", "Give {it} a longer timeout and a retry with back-off, and add a fallback."),
    (r"unauthori[sz]ed|forbidden|permission|\b40[13]\b", "Check the credentials and rights that {it} uses."),
    (r"context.?(length|window)", "Trim or summarise the history and long results before they reach {who}."),
    (r"connection|unavailable|\b50[234]\b", "Retry {it} with back-off, and add a fallback for outages."),
)


def suggestion(pattern: PatternInfo) -> Phrase:
    who, tool = pattern.who, pattern.tool
    if pattern.advice:
        return phrase("If the lead holds: " * only_leads(pattern) + "{advice}", 600, advice=pattern.advice)
    if only_leads(pattern):
        return phrase("These are only leads. Settle one before you change {who}.", who=who)
    with_tool, without = _ADVICE.get(pattern.category, _ADVICE[Category.OTHER])
    advice = (tool and with_tool) or without
    if pattern.category == Category.TOOL_FAILURE:
        error = f"{pattern.error} {pattern.why}"
        advice = next((text for sign, text in _BY_ERROR if re.search(sign, error, re.I)), advice)
    return phrase(advice, who=who, tool=tool, it=tool or who)


def only_leads(pattern: PatternInfo) -> bool:
    return all(example.certainty == Certainty.LEAD for example in pattern.examples)


def next_commands(trace_id: str, certainty: str | None, service: str) -> tuple[Command, ...]:
    """The commands that prove a run's verdict, if it is not proven yet, and then check a fix."""
    if not service:  # A plain log has no service, and no recorded calls to replay.
        judge = Command("judge", f"failtrace attribute {trace_id[:12]} --model MODEL")
        return (judge,) if certainty == Certainty.LEAD else ()
    replay = f"failtrace replay {trace_id[:12]}"
    prove = Command("prove", f"{replay} --bisect -- python app.py")
    check = Command("check", f"{replay} --check -- python app.py")
    return (check,) if certainty == Certainty.PROVEN else (prove, check)
