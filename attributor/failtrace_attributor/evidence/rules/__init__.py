"""The rules, a family to a file. Each family has `check(case)`, which yields findings."""

from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding
from failtrace_attributor.evidence.rules import (
    answer,
    arguments,
    arithmetic,
    choices,
    claims,
    constraints,
    errors,
    loops,
    lost,
    omissions,
    opposites,
    options,
    readings,
    routing,
    sources,
    timing,
    warnings,
)

_FAMILIES = (
    errors,
    loops,
    sources,
    readings,
    choices,
    arguments,
    arithmetic,
    constraints,
    routing,
    claims,
    opposites,
    options,
    timing,
    warnings,
    omissions,
    lost,
    answer,
)


def findings_in(case: Case) -> list[Finding]:
    return [finding for family in _FAMILIES for finding in family.check(case)]
