from datetime import UTC, datetime

import pytest

from failtrace.core.errors import BadInput
from failtrace.core.volatile import Volatile

THEN, NOW = datetime(2026, 12, 25, 9, 5, 7, 123, UTC), datetime(2027, 3, 1, 17, 41, 59, 99999, UTC)
FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%Y/%m/%d %H:%M", "%Y年%m月%d日", "%B %Y"),
    *("%A, %B %d, %Y", "%a %d %b %Y", "%d %B %Y at %I:%M %p", "%b %d", "%H:%M:%S %Z", "%c", "%A"),
    *("%a, %d %b %Y %H:%M:%S %z", "%d-%b-%Y", "%Y%m%dT%H%M%SZ"),
]
SPELLINGS = [str, repr, datetime.isoformat, datetime.timestamp, lambda moment: int(moment.timestamp() * 1000)]


def is_same(one, other, *patterns):
    stable = Volatile(patterns).removed_from
    return stable(f"It is {one}. Be brief.") == stable(f"It is {other}. Be brief.")


@pytest.mark.parametrize("spell", [*(f"{{:{each}}}".format for each in FORMATS), *SPELLINGS])
def test_another_moment_is_no_difference(spell):
    assert is_same(spell(THEN), spell(NOW))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("December 25th, 2026", "March 1st, 2027"),
        ("25. Dezember 2026", "1. März 2027"),
        ("6f1c2a9e-03b4-4c1d-9e7a-5b8d2f4a6c10", "0d9b7e55-71aa-4f02-8c3e-e1f2a3b4c5d6"),
        ("req_8fKq2LmZx9Tb41Rw", "req_Zz01yTTmq7Vb2ksA"),
        ("request id: 48213", "request id: 90177"),
    ],
)
def test_nor_is_another_spelt_out_date_or_a_generated_id(one, other):
    assert is_same(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("150 USD", "180 USD"), ("order A-1001", "order A-1002"), ("15%", "10%"), ("3.5 kg", "3.6 kg")],
)
def test_other_values_still_count(one, other):
    assert not is_same(one, other)


def test_a_user_can_add_a_pattern():
    assert not is_same("ticket T-19", "ticket T-204")
    assert is_same("ticket T-19", "ticket T-204", r"T-\d+")
    with pytest.raises(BadInput, match="no regular expression"):
        Volatile(["T-("])
