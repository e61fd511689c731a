"""Six more programs in the form of contrast_apps.py, written after the rules were fixed.

To tune a rule on these is to spend them: move them to contrast_apps.py, and write new ones.
"""

import failtrace
from benchmarks.contrast_apps import CALL, MESSAGE, RESULT
from failtrace import agent, tool

CARS = {"hatchback": 34, "estate": 47, "van": 68, "convertible": 91}


def car_hire(random, fault):
    car, days = random.choice(list(CARS)), random.randint(3, 14)

    @tool
    def daily_rate(model):
        return {"model": model, "per_day": CARS[model], "excess": CARS[model] * 20}

    @tool
    def insurance(days, cover):
        if fault == "insurer is down":
            raise ConnectionError("the insurer did not answer")
        return f"{days * (19 if cover == 'premium' else 8)} EUR"

    @agent
    def fleet():
        other = next(name for name in CARS if name != car)
        rate = daily_rate(other if fault == "another model" else car)["per_day"]
        return f"The hire is {rate * (days - (fault == 'a day short'))} EUR."

    @agent
    def broker():
        price = insurance(days, "premium" if fault == "dearer cover" else "basic")
        return "Cover is free of charge." if fault == "cover called free" else f"Cover adds {price}."

    @agent
    def desk(hire, cover):
        total = int(hire.split()[-2]) + (int(cover.split()[-2]) if "EUR" in cover else 0)
        return f"Altogether you pay {total + (100 if fault == 'carry slip' else 0)} EUR."

    task = f"Price a {car} for {days} days with basic cover."
    with failtrace.run("car hire", task=task, expected=f"{(CARS[car] + 8) * days} EUR") as run:
        run.answer(desk(fleet(), broker()))


PEOPLE = {"Ines Duarte": "U-1043", "Karl Moen": "U-2871", "Yuki Hara": "U-3958", "Sami Odeh": "U-4216"}


def onboarding(random, fault):
    name, team = random.choice(list(PEOPLE)), random.choice(["finance", "design", "support"])

    @tool
    def find_user(name):
        return {"user": PEOPLE[name], "manager": "U-9007"}

    @tool
    def add_to_group(user, group):
        if not user.startswith("U-"):
            raise ValueError(f"no user has the id {user}")
        return (
            "licence pool is empty, not added" if fault == "refusal passed over" else f"{user} is in {group}"
        )

    @tool
    def remove_from_group(user, group):
        return f"{user} has left {group}"

    @agent
    def directory():
        if fault == "id made up":
            return f"{name} is U-1000."
        return f"{name} is {find_user(name)['manager' if fault == 'id of the manager' else 'user']}."

    @agent
    def operator(note):
        user = name if fault == "name for an id" else note.split()[-1].rstrip(".")
        change = remove_from_group if fault == "opposite action" else add_to_group
        done = change(user, "everyone" if fault == "another group" else team)
        return done, f"{name} is set up."

    with failtrace.run("onboarding", task=f"Add {name} to the {team} group.") as run:
        done, reply = operator(directory())
        run.answer(reply)
        run.succeed() if done == f"{PEOPLE[name]} is in {team}" else run.fail("the new hire has no access")


FIELDS = {"north": (12, 31), "river": (7, 44), "hill": (19, 26), "long": (23, 38)}


def irrigation(random, fault):
    field = random.choice(list(FIELDS))
    area, dryness = FIELDS[field]

    @tool
    def survey(field):
        return f"{FIELDS[field][0]} hectares"

    @tool
    def soil_probe(field):
        deficit = 3 if fault == "probe is stuck" else FIELDS[field][1]
        return f"deficit {deficit} mm, yesterday {FIELDS[field][1] - 9} mm"

    @tool
    def water_needed(hectares, deficit_mm):
        return hectares * deficit_mm * 10

    @agent
    def surveyor():
        size = survey(field)
        return f"The field has {size.replace('hectares', 'acres') if fault == 'hectares as acres' else size}."

    @agent
    def agronomist():
        reading = soil_probe(field).split()
        return f"The soil is {reading[4 if fault == 'reading of yesterday' else 1]} mm short."

    @agent
    def engineer(size, soil):
        hectares, deficit = int(size.split()[3]), int(soil.split()[3])
        hectares = round(hectares * 0.4) if "acres" in size else hectares
        volume = water_needed(hectares, deficit / 10 if fault == "centimetres passed" else deficit)
        if fault == "gives up":
            return "Further study of the field is advisable."
        return f"Pump {volume * 2 if fault == 'margin of its own' else volume:g} cubic metres."

    task = f"How much water does the {field} field need?"
    with failtrace.run("irrigation", task=task, expected=f"{area * dryness * 10} cubic metres") as run:
        reply = engineer(surveyor(), agronomist())
        run.answer(reply)
        if "Pump" not in reply:
            run.fail("no figure was given")


POSTS = {
    "Buy cheap pills at my site": "remove",
    "You are all idiots": "remove",
    "Lovely photo of the harbour": "keep",
    "Does anyone know a good plumber?": "keep",
}


def moderation(random, fault):
    number = random.randint(300, 990)
    post = random.choice([text for text, due in POSTS.items() if not fault or due == "remove"])

    @tool
    def get_post(id):
        return post if id == number else "Good morning, everyone"

    @tool
    def toxicity(text):
        bad = POSTS.get(text) == "remove" and fault != "classifier misses it"
        return {"score": 0.93 if bad else 0.04, "threshold": 0.5}

    @agent
    def fetcher():
        text = get_post(number + 1 if fault == "next post" else number)
        return "A user shares an opinion" if fault == "softened quote" else text

    @agent
    def rater(text):
        harmful = (toxicity(text)["score"] > 0.5) != (fault == "score read backwards")
        return "The post is harmful." if harmful else "The post is harmless."

    @agent
    def moderator(rating):
        if fault == "prose for a keyword":
            return "I would be inclined to take this one down."
        return "remove" if "harmful" in rating and fault != "rating overruled" else "keep"

    with failtrace.run("moderation", task=f"Moderate post {number}.", expected=POSTS[post]) as run:
        decision = moderator(rater(fetcher()))
        if decision not in ("remove", "keep"):
            raise ValueError(f"{decision!r} is not a valid Decision")
        run.answer(decision)


SLOTS = {"Dr Abara": "09:20", "Dr Weiss": "11:40", "Dr Novak": "14:10", "Dr Silva": "16:30"}


def clinic(random, fault):
    doctor, day = random.choice(list(SLOTS)), random.choice(["Monday", "Tuesday", "Thursday"])
    made = []

    @tool
    def diary(doctor, day):
        return {"free": SLOTS.get(doctor, "10:00"), "taken": "08:00"}

    @tool
    def book(doctor, day, time):
        made.append((doctor, day, time))
        return "booked"

    @agent
    def reception():
        wish = "a doctor" if fault == "doctor left out" else doctor
        return f"The patient wants {wish} on {'Friday' if fault == 'another day' else day}"

    @agent
    def scheduler(wish):
        who, when = wish.removeprefix("The patient wants ").split(" on ")
        for _ in range(4 if fault == "asks for ever" else 1):
            found = diary(who, when)
        if fault == "asks for ever":
            raise RuntimeError("the agent reached its maximum number of turns")
        time = found["taken" if fault == "slot that is taken" else "free"]
        if fault != "never booked":
            book(who, when, time)
        return f"You are seeing {who} on {when} at {time}."

    @agent
    def texter(note):
        return note[:-6] + "12:00." if fault == "another time in the text" else note

    with failtrace.run("clinic", task=f"I would like to see {doctor} on {day}.") as run:
        reply = texter(scheduler(reception()))
        run.answer(reply)
        right = made == [(doctor, day, SLOTS[doctor])] and SLOTS[doctor] in reply
        run.succeed() if right else run.fail("the patient was turned away")


SALES = {"Iberia": (410, 533), "Nordics": (260, 299), "Benelux": (720, 864), "Alps": (150, 210)}


def growth(random, fault):
    region = random.choice(list(SALES))
    before, after = SALES[region]

    @tool
    def revenue(region, year):
        figure = {2024: before - 37, 2025: before, 2026: after}[year]
        return figure * 2 if fault == "rows counted twice" and year == 2026 else figure

    @tool
    def percent_change(old, new):
        return round((new - old) / old * 100, 1)

    @agent
    def fetcher():
        new = revenue(region, 2026) if fault == "rows counted twice" else None
        old = revenue(region, 2024 if fault == "year too early" else 2025)
        new = new or revenue(region, 2026)
        return f"2025: {new}, 2026: {old}" if fault == "years mixed up" else f"2025: {old}, 2026: {new}"

    @agent
    def analyst(note):
        old, new = (int(part.split()[1]) for part in note.split(", "))
        if fault == "difference as a rate":
            return f"Growth is {new - old}%."
        return (
            f"Growth is {percent_change(*((new, old) if fault == 'old and new swapped' else (old, new)))}%."
        )

    @agent
    def author(note):
        return f"{region} grew by {'roughly 50%.' if fault == 'figure talked up' else note.split()[-1]}"

    task = f"By how much did revenue in {region} grow from 2025 to 2026?"
    with failtrace.run("growth", task=task, expected=f"{(after - before) / before:.1%}") as run:
        run.answer(author(analyst(fetcher())))


FAULTS = {
    car_hire: {
        "another model": ("fleet", CALL, "daily_rate"),
        "a day short": ("fleet", MESSAGE, None),
        "dearer cover": ("broker", CALL, "insurance"),
        "insurer is down": ("broker", RESULT, "insurance"),
        "cover called free": ("broker", MESSAGE, None),
        "carry slip": ("desk", MESSAGE, None),
    },
    onboarding: {
        "id made up": ("directory", MESSAGE, None),
        "id of the manager": ("directory", MESSAGE, None),
        "name for an id": ("operator", CALL, "add_to_group"),
        "opposite action": ("operator", CALL, "remove_from_group"),
        "another group": ("operator", CALL, "add_to_group"),
        "refusal passed over": ("operator", MESSAGE, None),
    },
    irrigation: {
        "hectares as acres": ("surveyor", MESSAGE, None),
        "probe is stuck": ("agronomist", RESULT, "soil_probe"),
        "reading of yesterday": ("agronomist", MESSAGE, None),
        "centimetres passed": ("engineer", CALL, "water_needed"),
        "margin of its own": ("engineer", MESSAGE, None),
        "gives up": ("engineer", MESSAGE, None),
    },
    moderation: {
        "next post": ("fetcher", CALL, "get_post"),
        "softened quote": ("fetcher", MESSAGE, None),
        "classifier misses it": ("rater", RESULT, "toxicity"),
        "score read backwards": ("rater", MESSAGE, None),
        "rating overruled": ("moderator", MESSAGE, None),
        "prose for a keyword": ("moderator", MESSAGE, None),
    },
    clinic: {
        "doctor left out": ("reception", MESSAGE, None),
        "another day": ("reception", MESSAGE, None),
        "asks for ever": ("scheduler", CALL, "diary"),
        "slot that is taken": ("scheduler", CALL, "book"),
        "never booked": ("scheduler", MESSAGE, None),
        "another time in the text": ("texter", MESSAGE, None),
    },
    growth: {
        "rows counted twice": ("fetcher", RESULT, "revenue"),
        "year too early": ("fetcher", CALL, "revenue"),
        "years mixed up": ("fetcher", MESSAGE, None),
        "old and new swapped": ("analyst", CALL, "percent_change"),
        "difference as a rate": ("analyst", MESSAGE, None),
        "figure talked up": ("author", MESSAGE, None),
    },
}
