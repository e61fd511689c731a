"""The scripted models. Each reads only its input, so a mistake spreads and a correction heals.

Tasks and replies come in several wordings. A value that a model cannot find counts as 1, with no complaint.
"""

import re
from dataclasses import dataclass
from random import Random

from benchmarks.replay.tools import CITIES, HOTELS, ROOMS
from tests.support.model_server import Call, text_of

N = r"(-?\d+(?:\.\d+)?)"


@dataclass
class View:
    agent: str
    asked: str
    """The first thing that it was told."""
    heard: list
    """Everything that it was told, but for its own tools' results."""
    results: list

    @classmethod
    def of(cls, request):
        heard = [text_of(item) for item in request.messages if item["role"] in ("user", "assistant")]
        results = [text_of(item) for item in request.messages if item["role"] == "tool"]
        return cls(re.search(r"You are the (\w+)", request.system)[1], heard[0], heard, results)

    def word(self, pattern, text=None):
        """From `text`, or else from the latest message that has it."""
        texts = [text] if text is not None else reversed(self.heard)
        return next((found[1] for each in texts if (found := re.search(pattern, each))), "")

    def number(self, pattern, text=None):
        value = float(self.word(pattern, text) or 1)
        return int(value) if value.is_integer() else value

    def say(self, *wordings):
        return Random(self.agent + re.sub(r"\W", "", self.asked)[-40:]).choice(wordings)


def money(amount):
    return f"{round(amount, 2):.10g}"


def researcher(view):
    hotel, room = view.word(r"Hotel (\w+)", view.asked), view.word(r"(\w+) room", view.asked)
    if not view.results:
        return Call("room_rates", {"hotel": hotel})
    rate = view.number(rf"{room}: {N}", view.results[0])
    return view.say(f"A {room} room costs {rate} EUR a night.", f"I checked the {hotel}: {rate} EUR a night.")


def accountant(view):
    if not view.results:
        return Call("multiply", {"a": view.number(rf"{N} EUR a night"), "b": view.number(rf"{N} nights")})
    net = view.number(N, view.results[0])
    return view.say(f"That makes {net} EUR before tax.", f"The stay comes to {net} EUR before tax.")


def taxer(view):
    if not view.results:
        return Call("city_tax", {"city": view.word(r" in ([A-Z]\w+)", view.asked)})
    tax = view.number(rf"{N}%", view.results[0])
    total = money(view.number(rf"{N} EUR before") * (1 + tax / 100))
    return view.say(
        f"The tax is {tax}%. The total is {total} EUR.", f"With {tax}% tax, the total is {total} EUR."
    )


def writer(view):
    total, unit = view.number(rf"total is {N}"), view.word(r"(EUR|USD)")
    return view.say(f"The amount is {total} {unit}.", f"Thank you for waiting. It comes to {total} {unit}.")


def flights(view):
    if not view.results:
        return Call(
            "fares", {"origin": view.word(r"from (\w+)"), "destination": view.word(r" to ([A-Z]\w+)")}
        )
    fare, code = min(
        ((int(fare), code) for code, fare in re.findall(r"(TP\d+) at (\d+)", view.results[0])),
        default=(1, ""),
    )
    return view.say(f"The cheapest is {code}. It costs {fare} EUR each.", f"Take {code}, at {fare} EUR each.")


def cars(view):
    if not view.results:
        return Call("car_rate", {"city": view.word(r" to ([A-Z]\w+)")})
    rate, days = view.number(rf'per_day": {N}', view.results[0]), view.number(rf"{N} days")
    return view.say(
        f"The rate is {rate} EUR a day. That is {rate * days} EUR for the car.",
        f"For {days} days, count {rate * days} EUR for the car.",
    )


def budgeter(view):
    tickets = view.number(rf"{N} EUR each") * view.number(rf"{N} people")
    total = tickets + view.number(rf"{N} EUR for the car")
    return view.say(f"Tickets come to {tickets} EUR. The total is {total} EUR.", f"The total is {total} EUR.")


def supervisor(view):
    if not view.results:
        order = view.word(r"(ORD-\d+)")
        return Call("ask_clerk", {"question": view.say(f"What was paid for {order}?", f"Look up {order}.")})
    amount = view.number(rf"{N} USD apiece", view.results[0]) * view.number(rf"{N} items", view.asked)
    if len(view.results) == 1:
        return Call("handling_fee", {"amount": amount})
    refund = amount - view.number(N, view.results[1])
    return view.say(f"We will refund {refund} USD.", f"Sorry about that. Your refund is {refund} USD.")


def clerk(view):
    if not view.results:
        return Call("find_order", {"order": view.word(r"(ORD-\d+)")})
    price, count = (view.number(rf'{key}": {N}', view.results[0]) for key in ("unit_price", "quantity"))
    return view.say(
        f"They bought {count}. The price was {price} USD apiece.", f"{count} at {price} USD apiece."
    )


def weigher(view):
    if not view.results:
        return Call("parcel", {"code": view.word(r"(PK\d+)")})
    each, count = view.number(rf"{N} kg", view.results[0]), view.number(rf"{N} crates")
    return view.say(
        f"One crate weighs {each} kg. The load is {each * count} kg.", f"The load is {each * count} kg."
    )


def router(view):
    if not view.results:
        origin, destination = view.word(r"from (\w+)", view.asked), view.word(r" to ([A-Z]\w+)", view.asked)
        return Call("road_distance", {"origin": origin, "destination": destination})
    km = view.number(rf"{N} km", view.results[0])
    return view.say(f"The route is {km} km long.", f"By road it is {km} km.")


def pricer(view):
    if not view.results:
        return Call("freight", {"kg": view.number(rf"load is {N}"), "km": view.number(rf"{N} km")})
    price, cover = view.number(N, view.results[0]), view.number(rf"{N} EUR of insurance")
    return view.say(
        f"Carriage is {price} EUR. With insurance the total is {price + cover} EUR.",
        f"Insurance included, the total is {price + cover} EUR.",
    )


def intake(view):
    who, hours, bonus = view.word(r"(E\d+)"), view.number(rf"{N} hours"), view.number(rf"bonus of {N}")
    return view.say(
        f"The employee is {who}. They worked {hours} hours. Add a bonus of {bonus} USD.",
        f"Pay {who} for {hours} hours. There is a bonus of {bonus} USD.",
    )


def payroll(view):
    if not view.results:
        return Call("contract", {"employee": view.word(r"(E\d+)")})
    pay = view.number(rf"wage {N}", view.results[0]) * view.number(rf"{N} hours")
    gross = pay + view.number(rf"bonus of {N}")
    return view.say(f"Wages are {pay} USD. Gross pay is {gross} USD.", f"Gross pay is {gross} USD.")


def treasurer(view):
    gross = view.number(rf"Gross pay is {N}")
    if not view.results:
        return Call("withholding", {"gross": gross})
    tax = view.number(N, view.results[0])
    return view.say(
        f"We withhold {tax} USD. The total is {gross - tax} USD.", f"Net, the total is {gross - tax} USD."
    )


def planner(view):
    sku, demand = view.word(r"(SKU-\d+)"), view.number(rf"{N} units")
    return view.say(
        f"The product is {sku}. We need {demand} units.", f"Check {sku}. Demand is {demand} units."
    )


def stockist(view):
    sku = view.word(r"(SKU-\d+)")
    if not view.results:
        return Call("stock", {"sku": sku})
    short = view.number(rf"{N} units") - view.number(rf'available": {N}', view.results[0])
    return view.say(f"Stock of {sku} is low. Order {short} units.", f"We lack {short} units of {sku}.")


def buyer(view):
    if not view.results:
        return Call("offers", {"sku": view.word(r"(SKU-\d+)")})
    price = min(map(int, re.findall(r"(\d+) USD", view.results[0])), default=1)
    if len(view.results) == 1:
        return Call("multiply", {"a": view.number(rf"{N} units"), "b": price})
    total = view.number(N, view.results[1])
    return view.say(f"The best price is {price} USD. The total is {total} USD.", f"The total is {total} USD.")


def reply_to(view):
    return globals()[view.agent](view)


def task_for(program, random):
    (here, there), hotel, room = random.sample(CITIES, 2), random.choice(HOTELS), random.choice(ROOMS)
    few, some = random.sample(range(2, 10), 2)
    code, many, amount = random.randint(1000, 9999), random.randint(150, 199), random.randint(201, 480)
    wordings = {
        "hotel": (
            f"What do {some} nights in a {room} room at the Hotel {hotel} in {here} cost, with tax?",
            f"We are {few} guests. Price a {room} room at the Hotel {hotel} in {here} for {some} nights.",
        ),
        "trip": (
            f"Budget a trip from {here} to {there} for {few} people:"
            f" the cheapest flight, and a car for {some} days.",
            f"{few} people fly cheaply from {here} to {there} and hire a car for {some} days."
            " What is the cost?",
        ),
        "refund": (
            f"I return {min(few, 6)} items from order ORD-{code}. How much do I get back?",
            f"Order ORD-{code} came {some} days late, and {min(few, 6)} items are broken. Refund them.",
        ),
        "shipping": (
            f"Quote {few} crates like PK{code} from {here} to {there}, with {amount} EUR of insurance.",
            f"We send {few} crates (PK{code}) from {here} to {there}. Add {amount} EUR of insurance.",
        ),
        "salary": (
            f"What is the net pay of E{code}, who worked {many} hours and earned a bonus of {amount} USD?",
            f"E{code} of team {few} gets a bonus of {amount} USD on top of {many} hours."
            " Work out the net pay.",
        ),
        "restock": (
            f"We must ship {amount} units of SKU-{code}. What does it cost to buy those that we lack?",
            f"In {some} weeks a customer takes {amount} units of SKU-{code}. Price the shortfall.",
        ),
    }
    return random.choice(wordings[program])
