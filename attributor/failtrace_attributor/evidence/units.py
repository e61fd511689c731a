"""Units of measure, so that 480 EUR and 480 dollars are seen to differ."""

from typing import NamedTuple

from failtrace.core.values import Value


class Unit(NamedTuple):
    name: str
    measures: str
    size: float | None
    """In the base unit of what it measures; None where no fixed factor exists."""


_TABLE: dict[str, dict[str, float | None]] = {
    "money": dict.fromkeys(
        [
            "usd $ dollar dollars",
            "eur € euro euros",
            "gbp £ sterling",
            "jpy ¥ yen",
            "inr ₹ rupee rupees",
            "chf franc francs",
            "cny yuan",
            "cents cent",
            *("cad", "aud", "nzd", "sek", "nok", "dkk", "pln", "czk", "brl", "mxn", "krw", "sgd", "zar"),
        ]
    ),
    "length": {
        "mm millimetre millimetres millimeter millimeters": 0.001,
        "cm centimetre centimetres centimeter centimeters": 0.01,
        "metres m metre meter meters": 1,
        "km kilometre kilometres kilometer kilometers": 1000,
        "inches inch": 0.0254,
        "feet ft foot": 0.3048,
        "miles mi mile": 1609.344,
    },
    "mass": {
        "mcg microgram micrograms": 1e-6,
        "mg milligram milligrams": 0.001,
        "grams g gram": 1,
        "kg kilo kilos kilogram kilograms": 1000,
        "tonnes tonne": 1e6,
        "oz ounce ounces": 28.3495,
        "lb lbs pound pounds": 453.592,
    },
    "volume": {
        "ml millilitre millilitres milliliter milliliters": 0.001,
        "litres l litre liter liters": 1,
        "gallons gal gallon": 3.78541,
    },
    "time": {
        "ms millisecond milliseconds": 0.001,
        "seconds sec secs second": 1,
        "minutes mins minute": 60,
        "hours h hr hrs hour": 3600,
        "days day": 86400,
        "weeks week": 604800,
        "months month": 2629800,
        "years yr year": 31557600,
    },
    "data": {"bytes byte": 1, "kb": 1e3, "mb megabytes": 1e6, "gb gigabytes": 1e9, "tb terabytes": 1e12},
    "energy": {"wh": 1, "kwh": 1e3, "mwh": 1e6},
    "speed": {"kph kmh": 1, "mph": 1.609344, "knots": 1.852},
    "temperature": dict.fromkeys(["celsius c °c", "fahrenheit f °f", "kelvin"]),
    "share": {"percent % pct percentage": 0.01},
}

UNITS = {
    form: Unit(spellings.split()[0], measures, size)
    for measures, sizes in _TABLE.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
    for form in (spelling, spelling.removesuffix("s") if len(spelling) > 3 else spelling)
}
PERCENT = UNITS["%"]


def unit_of(value: Value) -> Unit | None:
    return UNITS.get(value.unit)


def clash(one: Unit | None, other: Unit | None) -> bool:
    """Whether they are different units of the same quantity, such as pounds and kilograms."""
    return one is not None and other is not None and one.measures == other.measures and one != other


def conversions(number: float, unit: Unit) -> list[float]:
    """The same quantity in every other unit."""
    if unit.measures == "temperature":
        return [number * 1.8 + 32, (number - 32) / 1.8, number + 273.15, number - 273.15]
    if unit.size is None or unit == PERCENT:
        return [number * 100, number / 100, 1 + number / 100, 1 - number / 100]
    return [number * unit.size / size for size in _TABLE[unit.measures].values() if size]
