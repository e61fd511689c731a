"""Everyday words that exclude each other: one cannot be in place of another and mean the same."""

from collections.abc import Set

from failtrace_attributor.evidence.wording import stems

Choice = tuple[frozenset[str], ...]
"""The sides of one question, each as the stems that take that side."""


def _choices(table: str) -> tuple[Choice, ...]:
    return tuple(tuple(map(stems, line.split("|"))) for line in table.strip().splitlines())


STATES = _choices("""
    approved accepted granted allowed authorised authorized | rejected denied declined refused blocked
    passed succeeded successful success green | failed failure failing
    available free vacant | unavailable occupied busy taken
    open | closed
    active valid | inactive expired invalid suspended revoked
    enabled | disabled
    healthy online | unhealthy offline degraded
    paid | unpaid overdue
    eligible | ineligible
    safe | unsafe dangerous
    positive | negative
    increased rose rising grew improved | decreased fell falling dropped shrank worsened
    minor cosmetic low | critical severe urgent
    profit gain surplus | loss deficit
    delivered complete finished | pending transit running queued
    confirmed scheduled | cancelled canceled
    dry sunny clear | rain rainy storm snow
    punctual schedule | delayed late
    present | absent missing
    compatible compliant | incompatible noncompliant
    covered included | excluded
    legitimate genuine | spam fraud fraudulent phishing
""")
"""What something can be found to be."""

OPTIONS = _choices("""
    production prod | staging | development dev | sandbox
    economy | business
    ascending asc | descending desc
    minimum min lowest smallest | maximum max highest largest
    mean average | median
    oldest earliest | newest latest
    hourly | daily | weekly | monthly | quarterly | yearly annual annually
    yesterday | today tonight | tomorrow
    morning | afternoon | evening
    breakfast | lunch | dinner
    indoor inside | outdoor outside
    standard | express overnight
    arrival | departure
    inbound incoming | outbound outgoing
    domestic | international
    internal | external
    public | private
    viewer readonly | editor | admin administrator owner
    checking | savings
    buy | sell
    credit | debit
    small | medium | large
    adult | child children
    north | south | east | west
    red | green | blue | yellow | black | white
    english | french | german | spanish | italian | portuguese | dutch | chinese | japanese | arabic | russian
    csv | json | xml | pdf | yaml
    january | february | march | april | june | july | august | september | october | november | december
""")
"""What can be asked for."""


def side_taken(choice: Choice, said: Set[str]) -> frozenset[str] | None:
    """The one side that the words take; None if they take none, or several."""
    taken = [side for side in choice if not side.isdisjoint(said)]
    return taken[0] if len(taken) == 1 else None
