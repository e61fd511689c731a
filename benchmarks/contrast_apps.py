"""Four small agent programs with varied tasks and faults that can be switched on. Their agents are scripted.

Each takes a random generator and the name of a fault or None, and runs one task. `FAULTS` says where each
fault lies: (agent, kind of step, tool).
"""

import failtrace
from failtrace import agent, tool

CALL, RESULT, MESSAGE = "tool_call", "tool_result", "message"

RATES = {"Lisbon": 120, "Graz": 95, "Ghent": 140, "Turin": 110, "Krakow": 70, "Nantes": 105, "Malmo": 160}
EXCHANGE = {("EUR", "USD"): 1.25, ("USD", "EUR"): 0.8, ("EUR", "GBP"): 0.85}


def travel(random, fault):
    city, nights = random.choice(list(RATES)), random.randint(2, 9)

    @tool
    def hotel_rate(city, room):
        rate = RATES[city] * (2 if room == "suite" else 1) - (13 if fault == "tool has old prices" else 0)
        return {"rate": rate, "deposit": RATES[city] // 2 + 3}

    @tool
    def convert(amount, source, target):
        return f"{amount * EXCHANGE[source, target]:.2f} {target}"

    @agent
    def researcher():
        found = hotel_rate(city, "suite" if fault == "wrong option" else "standard")
        rate = found["deposit" if fault == "wrong field" else "rate"]
        total = rate * nights + (20 if fault == "slip in a product" else 0)
        return f"{city} is {rate} EUR a night, so {nights} nights come to {total} EUR."

    @agent
    def accountant(note):
        pair = {"swapped currencies": ("USD", "EUR"), "wrong currency": ("EUR", "GBP")}.get(
            fault, ("EUR", "USD")
        )
        return f"That is {convert(int(note.split()[-2]), *pair)}."

    @agent
    def writer(note):
        amount = float(note.split()[2]) + (45 if fault == "changed figure" else 0)
        return f"Your stay in {city} costs {amount:.2f} USD."

    task = f"What do {nights} nights in {city} cost in US dollars?"
    with failtrace.run("travel", task=task, expected=f"{RATES[city] * nights * 1.25:.2f} USD") as run:
        run.answer(writer(accountant(researcher())))


REQUESTS = {
    "billing": ["I was charged twice for order {}.", "The invoice for order {} is too high."],
    "shipping": ["Order {} has not arrived yet.", "Where is the parcel of order {}?"],
}


def helpdesk(random, fault):
    desk, number = random.choice(list(REQUESTS)), random.randint(1023, 9876)
    if fault in ("wrong tool", "amount in cents", "skipped lookup"):
        desk = "billing"
    order, paid = f"A-{number}", number % 70 + 21

    @tool
    def get_order(order):
        return {"order": order, "paid": int(order[2:]) % 70 + 21, "items": int(order[2:]) % 4 + 2}

    @tool
    def refund(order, amount):
        return f"refunded {amount} for {order}"

    @tool
    def add_voucher(order, amount):
        return f"voucher of {amount} for {order}"

    @tool
    def resend(order):
        return f"resent {order}"

    @agent
    def triage():
        other = "shipping" if desk == "billing" else "billing"
        shown = f"A-{number + 1}" if fault == "miscopied order" else order
        return f"{other if fault == 'wrong desk' else desk} should take {shown}"

    @agent
    def billing(order):
        amount = 20 if fault == "skipped lookup" else get_order(order)["paid"]
        pay = add_voucher if fault == "wrong tool" else refund
        return f"Done: {pay(order, amount * 100 if fault == 'amount in cents' else amount)}."

    @agent
    def shipping(order):
        return f"Done: {resend(order)}."

    with failtrace.run("helpdesk", task=random.choice(REQUESTS[desk]).format(order)) as run:
        chosen, *_, named = triage().split()
        reply = {"billing": billing, "shipping": shipping}[chosen](named)
        run.answer(reply)
        right = f"refunded {paid} for {order}" if desk == "billing" else f"resent {order}"
        run.succeed() if right in reply else run.fail("the customer complained")


def payroll(random, fault):
    name = random.choice(["Ana", "Bogdan", "Chen", "Dara", "Emeka", "Farah"])
    month = random.choice(["January", "April", "July", "October"])
    hours, wage = 100 + 7 * len(name) + 3 * len(month), 18 + ord(name[0]) % 9

    @tool
    def timesheet(employee, month, status):
        worked = hours + (16 if status == "draft" else 0)
        return {"worked": worked // 2 if fault == "tool drops rows" else worked, "planned": 160}

    @tool
    def contract(employee):
        return {"wage": wage, "overtime": wage + 11}

    @tool
    def tax(gross, rate):
        return round(gross * rate, 2)

    @agent
    def clerk():
        sheet = timesheet(name, month, "draft" if fault == "wrong option" else "approved")
        return f"{name} has {sheet['planned' if fault == 'wrong field' else 'worked']} hours."

    @agent
    def calculator(note):
        counted = int(note.split()[2])
        rate = contract(name)["overtime" if fault == "wrong wage" else "wage"]
        return f"Gross pay is {counted + rate if fault == 'added, not multiplied' else counted * rate} EUR."

    @agent
    def payer(note):
        gross = int(note.split()[3])
        due = 0 if fault == "skipped tax" else tax(gross, 0.02 if fault == "wrong constant" else 0.2)
        return f"Net pay is {gross - due:.2f} EUR."

    task = f"Work out the net pay of {name} for {month}."
    with failtrace.run("payroll", task=task, expected=f"{hours * wage * 0.8:.2f} EUR") as run:
        run.answer(payer(calculator(clerk())))


DISHES = {"vegan": "Lentil Bowl", "halal": "Lamb Tagine", "kosher": "Baked Salmon", None: "Pork Belly"}


def catering(random, fault):
    diet, guests = random.choice(["vegan", "halal", "kosher"]), random.randint(11, 60)
    day = random.randint(13, 28)

    @tool
    def menu(**filters):
        return [] if fault == "tool returns nothing" else [DISHES[filters.get("diet")]]

    @tool
    def place_order(dish, portions, date):
        if not date.startswith("2027-"):
            return "queued for manual review"
        return f"{portions} portions of {dish} on {date}"

    @agent
    def planner():
        wish = "" if fault == "dropped diet" else f"{diet} "
        return f"We need {wish}lunch for {guests + (10 if fault == 'changed count' else 0)} guests"

    @agent
    def chef(brief):
        wishes = {"diet": diet} if diet in brief and fault != "missing argument" else {}
        return f"I suggest {(menu(**wishes) or ['Sandwiches'])[0]}"

    @agent
    def buyer(brief, advice):
        if fault == "never ordered":
            return "Everything is arranged."
        date = f"{day}/03/2027" if fault == "wrong date format" else f"2027-03-{day}"
        return f"Result: {place_order(advice.removeprefix('I suggest '), int(brief.split()[-2]), date)}"

    with failtrace.run("catering", task=f"Arrange a {diet} lunch for {guests} on {day} March 2027.") as run:
        brief = planner()
        reply = buyer(brief, chef(brief))
        run.answer(reply)
        run.succeed() if f"{guests} portions of {DISHES[diet]}" in reply else run.fail("lunch went wrong")


FAULTS = {
    travel: {
        "tool has old prices": ("researcher", RESULT, "hotel_rate"),
        "wrong option": ("researcher", CALL, "hotel_rate"),
        "wrong field": ("researcher", MESSAGE, None),
        "slip in a product": ("researcher", MESSAGE, None),
        "swapped currencies": ("accountant", CALL, "convert"),
        "wrong currency": ("accountant", CALL, "convert"),
        "changed figure": ("writer", MESSAGE, None),
    },
    helpdesk: {
        "wrong desk": ("triage", MESSAGE, None),
        "miscopied order": ("triage", MESSAGE, None),
        "skipped lookup": ("billing", CALL, "refund"),
        "wrong tool": ("billing", CALL, "add_voucher"),
        "amount in cents": ("billing", CALL, "refund"),
    },
    payroll: {
        "tool drops rows": ("clerk", RESULT, "timesheet"),
        "wrong option": ("clerk", CALL, "timesheet"),
        "wrong field": ("clerk", MESSAGE, None),
        "wrong wage": ("calculator", MESSAGE, None),
        "added, not multiplied": ("calculator", MESSAGE, None),
        "skipped tax": ("payer", MESSAGE, None),
        "wrong constant": ("payer", CALL, "tax"),
    },
    catering: {
        "dropped diet": ("planner", MESSAGE, None),
        "changed count": ("planner", MESSAGE, None),
        "missing argument": ("chef", CALL, "menu"),
        "tool returns nothing": ("chef", RESULT, "menu"),
        "wrong date format": ("buyer", CALL, "place_order"),
        "never ordered": ("buyer", MESSAGE, None),
    },
}
