"""Faults that live in the model: at one turn of one agent it makes the same mistake whenever it is asked.

They bear the names of the kinds that `--inject` plants, and share no code with them.
"""

import re
from random import Random

from benchmarks.replay.models import View, reply_to
from benchmarks.replay.tools import CITIES, HOTELS, LOOKALIKES
from tests.support.model_server import Call

NUMBER = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?(?!\w)")


def shown(view):
    return NUMBER.findall(" ".join([*view.heard, *view.results]))


def slip(number, random):
    number = str(number)
    turned = number[1::-1] + number[2:]
    if turned != number and turned[0] not in "0." and random.random() < 0.4:
        return turned
    return f"{float(number) + random.choice((1, 2, 3, 7, 10, 20, 40, 100)):.10g}"


def rewritten(text, changes):
    return NUMBER.sub(lambda found: changes.get(found[0], found[0]), text)


def wrong_number(reply, view, random, *, copied):
    if isinstance(reply, str) and (
        found := [number for number in NUMBER.findall(reply) if (number in shown(view)) == copied]
    ):
        number = random.choice(found)
        return rewritten(reply, {number: slip(number, random)})
    return None


def miscopied_value(reply, view, random):
    return wrong_number(reply, view, random, copied=True)


def miscalculation(reply, view, random):
    return wrong_number(reply, view, random, copied=False)


def wrong_argument(reply, view, random):
    if isinstance(reply, str):
        return None
    name, value = random.choice(list(reply.arguments.items()))
    if not isinstance(value, str):
        value = type(value)(float(slip(value, random)))
    elif value in CITIES or value in HOTELS:
        value = random.choice([*(CITIES if value in CITIES else HOTELS), value[:-1]])
    else:
        value = re.sub(r"\d+", lambda found: slip(found[0], random), value)
    return Call(reply.name, reply.arguments | {name: value})


def mixed_up_value(reply, view, random):
    held = NUMBER.findall(reply if isinstance(reply, str) else str(reply.arguments))
    others = [number for number in shown(view) if number not in held]
    if not (held and others):
        return None
    old, new = random.choice(held), random.choice(others[-4:])
    if isinstance(reply, str):
        return rewritten(reply, {old: new})
    arguments = reply.arguments.items()
    return Call(
        reply.name, {name: int(float(new)) if str(value) == old else value for name, value in arguments}
    )


def swapped_values(reply, view, random):
    if not isinstance(reply, str):
        return Call(reply.name, dict(zip(reply.arguments, reversed(reply.arguments.values()), strict=True)))
    held = NUMBER.findall(reply)
    return rewritten(reply, {held[0]: held[-1], held[-1]: held[0]}) if held else None


def omitted_detail(reply, view, random):
    sentences = re.split(r"(?<=\.) ", reply) if isinstance(reply, str) else []
    if len(sentences) < 2:
        return None
    sentences.pop(random.randrange(len(sentences)))
    return " ".join(sentences)


def cut_off_reply(reply, view, random):
    words = reply.split() if isinstance(reply, str) else []
    return " ".join(words[: random.randint(1, len(words) // 2)]) if len(words) > 1 else None


def wrong_tool(reply, view, random):
    return Call(LOOKALIKES[reply.name], reply.arguments) if getattr(reply, "name", "") in LOOKALIKES else None


FAULTS = {
    "miscopied value": miscopied_value,
    "miscalculation": miscalculation,
    "wrong argument": wrong_argument,
    "mixed-up value": mixed_up_value,
    "swapped values": swapped_values,
    "omitted detail": omitted_detail,
    "cut-off reply": cut_off_reply,
    "wrong tool": wrong_tool,
}


def faulty_reply(view, fault):
    """None if the fault is not at this turn, or finds nothing to spoil."""
    if not fault or (view.agent, len(view.results)) != (fault["agent"], fault["turn"]):
        return None
    sound = reply_to(view)
    spoilt = FAULTS[fault["kind"]](sound, view, Random(fault["seed"]))
    return None if spoilt == sound else spoilt


class Model:
    """The script of a `ModelServer`."""

    def __init__(self):
        self.fault = None
        self.views = []

    def __call__(self, request):
        view = View.of(request)
        self.views.append(view)
        return faulty_reply(view, self.fault) or reply_to(view)
