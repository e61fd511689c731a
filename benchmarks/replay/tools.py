"""The programs' tools. What they know follows from their arguments, so a wrong one seldom shows."""

from random import Random

HOTELS = ("Aurora", "Belvedere", "Cormorant", "Driftwood", "Esplanade", "Foxglove", "Gullwing", "Heron")
CITIES = ("Lisbon", "Tallinn", "Porto", "Vienna", "Krakow", "Seville", "Bergen", "Ghent", "Turin", "Split")
ROOMS = ("standard", "deluxe", "family")
SUPPLIERS = ("Norvik", "Altair", "Brandt")


def fact(low, high, *key):
    return Random(repr(key)).randint(low, high)


def room_rates(hotel: str) -> str:
    """Today's price of each kind of room."""
    if hotel not in HOTELS:
        raise LookupError(f"no hotel is called {hotel}")
    return ", ".join(f"{room}: {fact(80, 390, hotel, room)} EUR" for room in ROOMS)


def past_rates(hotel: str) -> str:
    """Last year's price of each kind of room."""
    return ", ".join(f"{room}: {fact(60, 350, hotel, room, 'past')} EUR" for room in ROOMS)


def multiply(a: float, b: float) -> str:
    """Multiply two numbers."""
    return f"{a * b:.10g}"


def city_tax(city: str) -> str:
    """The tax on a stay."""
    return f"{city} levies {fact(11, 24, city)}% on lodging"


def fares(origin: str, destination: str) -> str:
    """The flights between two cities."""
    keys = [(origin, destination, number) for number in range(3)]
    return "; ".join(f"flight TP{fact(100, 999, *key, 'id')} at {fact(90, 480, *key)} EUR" for key in keys)


def car_rate(city: str) -> str:
    """The price of a hire car."""
    return f'{{"per_day": {fact(25, 95, city)}, "deposit": {fact(200, 600, city, "deposit")}}}'


def van_rate(city: str) -> str:
    """The price of a hire van."""
    return f'{{"per_day": {fact(96, 160, city)}, "deposit": {fact(600, 900, city, "deposit")}}}'


def find_order(order: str) -> str:
    """What was bought."""
    price, quantity, postage = fact(21, 240, order), fact(7, 15, order, "n"), fact(16, 20, order, "post")
    return f'{{"unit_price": {price}, "quantity": {quantity}, "postage": {postage}}}'


def handling_fee(amount: float) -> str:
    """The fee that is kept back from a refund of this amount."""
    return f"Fee: {int(amount) // 12 + 3} USD"


def parcel(code: str) -> str:
    """A parcel's measures."""
    return f"{code}: weight {fact(12, 90, code)} kg, length {fact(95, 180, code, 'length')} cm"


def road_distance(origin: str, destination: str) -> str:
    """By the route that lorries may take."""
    if origin not in CITIES or destination not in CITIES:
        raise LookupError("unknown city")
    return f"{fact(400, 2900, origin, destination)} km"


def air_distance(origin: str, destination: str) -> str:
    """As the crow flies."""
    return f"{fact(300, 2400, origin, destination, 'air')} km"


def freight(kg: float, km: float) -> str:
    """The price of carriage."""
    return f"{round(3 * kg + km / 4)} EUR"


def contract(employee: str) -> str:
    """An employee's terms."""
    return f"wage {fact(17, 58, employee)} USD an hour, {fact(20, 30, employee, 'leave')} days of leave"


def withholding(gross: float) -> str:
    """The tax that is withheld."""
    return f"Withhold {round(gross * 0.23)} USD"


def stock(sku: str) -> str:
    """What the warehouse holds."""
    return f'{{"available": {fact(20, 140, sku)}, "damaged": {fact(2, 19, sku, "damaged")}}}'


def offers(sku: str) -> str:
    """Each supplier's price for one unit."""
    return "\n".join(f"{name} asks {fact(6, 70, sku, name)} USD" for name in SUPPLIERS)


def expired_offers(sku: str) -> str:
    """The prices of last quarter."""
    return "\n".join(f"{name} asks {fact(6, 70, sku, name, 'old')} USD" for name in SUPPLIERS)


LOOKALIKES = {
    "room_rates": "past_rates",
    "car_rate": "van_rate",
    "road_distance": "air_distance",
    "offers": "expired_offers",
}
