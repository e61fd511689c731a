"""The program whose runs the stored databases hold. It must not change, for they are replayed with it."""

import sys

import failtrace

PRICES = {"chair": 150, "desk": 420, "lamp": 35, "sofa": 910}
MISREAD = {420: 240, 910: 190}


@failtrace.tool
def unit_price(item):
    return {"item": item, "price": PRICES[item]}


@failtrace.agent
def buyer(item):
    price = unit_price(item)["price"]
    return f"One {item} costs {MISREAD.get(price, price)} USD."


@failtrace.agent
def accountant(report):
    return f"{4 * int(report.split()[-2])} USD"


for item in sys.argv[1:]:
    with failtrace.run(
        "quote", task=f"What do 4 of the {item} cost?", expected=f"{4 * PRICES[item]} USD"
    ) as run:
        run.answer(accountant(buyer(item)))
