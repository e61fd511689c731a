from datetime import date
from decimal import Decimal

import pytest

from failtrace.core.values import Kind, find_dates, find_numbers, find_values, keys_in, written


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,081.60 or 1.081,60", ["1081.60", "1081.60"]),
        ("3 x 12,50 = 37,50", ["3", "12.50", "37.50"]),
        ("3 - 5 = -2, and -$4", ["3", "5", "-2", "-4"]),
        ("pages 10-12", ["10", "12"]),
        ("[1,2,3]", ["1", "2", "3"]),
        ("1.081 and .5", ["1.081", "0.5"]),
    ],
)
def test_numbers(text, expected):
    assert [number.value for number in find_numbers(text)] == [Decimal(one) for one in expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on 2028-02-29T10:00", [date(2028, 2, 29)]),
        ("on 2027-02-29", []),
        ("03/04/2027", [date(2027, 3, 4), date(2027, 4, 3)]),
        ("25.12.2027", [date(2027, 12, 25)]),
        ("(March 4th, 2027)", [date(2027, 3, 4)]),
        ("the 4th of Sept 2027", [date(2027, 9, 4)]),
    ],
)
def test_dates_are_on_the_calendar(text, expected):
    assert [reading for found in find_dates(text) for reading in found.readings] == expected


def test_values_have_kinds_and_units():
    values = find_values("1. Pay Anna -$12,50 for 4 nights by 7 pm on May 3, order AB-12, 2 million")
    assert [(value.kind, value.key, value.unit) for value in values if value.text != "Pay"] == [
        (Kind.NAME, "anna", ""),
        (Kind.NUMBER, -12.5, "usd"),
        (Kind.NUMBER, 4, "night"),
        (Kind.TIME, "19:00", ""),
        (Kind.DATE, "05-03", ""),
        (Kind.IDENTIFIER, "ab12", ""),
        (Kind.NUMBER, 2e6, "million"),
    ]


@pytest.mark.parametrize(
    ("source", "restated"),
    [
        ('{"due": "03/04/2027"}', "March 4, 2027"),
        ("due on 4 March", "2027-03-04"),
        ('{"price":1200.0}', "1.200,00 EUR"),
        ("nine seats", "9"),
        ("at 19:30", "7:30 pm"),
        ("order #W-1234567", "w1234567"),
        ("card 12345678", "12345678"),
        ("2.5 million", "2,500,000"),
    ],
)
def test_a_restated_value_is_found_in_its_source(source, restated):
    (value,) = find_values(restated)
    assert not keys_in("filler " * 1000 + source).isdisjoint(value.keys)


def test_a_number_is_written_like_the_one_it_replaces():
    assert [written(37.5, like) for like in ("12,50", "12.5", "1,200", "")] == [
        "37,50",
        "37.5",
        "37.50",
        "37.50",
    ]
