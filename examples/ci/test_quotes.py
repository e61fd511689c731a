"""Agent tests as they are usually written: nothing here knows of the plugin.

    pytest --failtrace examples/ci

The agents are plain functions that stand in for a model, and the buyer misreads one price on purpose.
"""

import pytest

import failtrace

PRICES = {"chair": 150, "desk": 420, "lamp": 35}


@failtrace.tool
def unit_price(item: str) -> str:
    return f"{PRICES[item]} USD"


@failtrace.agent("buyer")
def buy(item: str) -> str:
    price = unit_price(item).replace("420", "240")
    return f"One {item} costs {price}."


@failtrace.agent("accountant")
def add_up(report: str, count: int) -> str:
    return f"{count * int(report.split()[-2])} USD"


@pytest.mark.parametrize(("item", "total"), [("chair", "600 USD"), ("desk", "1680 USD"), ("lamp", "140 USD")])
def test_four_of_a_kind(item, total):
    assert add_up(buy(item), 4) == total
