"""The rules, a family to a file. Each family has `check(case)`, which yields findings."""

from failtrace.attributor.evidence.rules import errors, loops

FAMILIES = (errors, loops)
