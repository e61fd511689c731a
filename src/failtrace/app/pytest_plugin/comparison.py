"""Reads the expected answer out of the comparison that failed a test."""

import ast
import json
import re
import textwrap
import unittest
from dataclasses import dataclass

import pytest

_NAMES_AN_EXPECTATION = re.compile(r"expect|want|gold|truth", re.IGNORECASE)
_APPROX = type(pytest.approx(0))


@dataclass(frozen=True)
class Comparison:
    """The values of a failed `assert left <operator> right`."""

    operator: str
    left: object
    right: object


def expected_answer(failure: pytest.ExceptionInfo[BaseException], last: Comparison | None) -> str | None:
    """None unless the failure names one value that the answer should have had."""
    if not failure.errisinstance(AssertionError):
        return None
    for entry in failure.traceback:
        if entry.frame.code.raw is unittest.TestCase.assertEqual.__code__:
            return _as_text(entry.locals["second"])
    # An earlier comparison may have been caught, so the source must show that this one ended the test.
    source = _asserted_comparison(failure)
    if last is None or source is None:
        return None
    sides = source.left, source.comparators[0]
    if any(ast.unparse(side).startswith("len(") for side in sides):
        return None
    if last.operator == "in":
        return _as_text(last.left) if isinstance(last.right, str) else None
    if last.operator == "==":
        written_first = _looks_expected(sides[0]) and not _looks_expected(sides[1])
        return _as_text(last.left if written_first else last.right)
    return None


def _asserted_comparison(failure: pytest.ExceptionInfo[BaseException]) -> ast.Compare | None:
    try:
        statement = ast.parse(textwrap.dedent(str(failure.traceback[-1].statement))).body[0]
    except (AssertionError, IndexError, SyntaxError):  # pytest asserts that the source can be found.
        return None
    match statement:
        case ast.Assert(test=ast.Compare(ops=[_]) as comparison):
            return comparison
    return None


def _looks_expected(side: ast.expr) -> bool:
    literal = isinstance(side, ast.Constant | ast.JoinedStr | ast.Dict | ast.List)
    return literal or bool(_NAMES_AN_EXPECTATION.search(text := ast.unparse(side)) or "approx(" in text)


def _as_text(value: object) -> str | None:
    if isinstance(value, _APPROX):
        value = value.expected
    if isinstance(value, str):
        return value or None
    if value is None or isinstance(value, bool):
        return None
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return None
