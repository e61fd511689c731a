"""The attributes of a large trace's span, in parts that it shares with other spans."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

_Key = TypeVar("_Key")

NUMBERED_KEY = re.compile(r"((.*?\.)(\d{1,6})\.)(.+)", re.DOTALL)
"""Its groups are the label, the label's prefix and number, and the field."""


@dataclass(frozen=True, slots=True, eq=False)
class LongValue:
    """It stays in the pieces that it is stored as, and is decoded each time that it is asked for."""

    pieces: list[bytes]
    decode: Callable[[bytes], Any]


class Fields(Mapping[str, Any]):
    """Equal only to itself, so that a message that was read before is known at once."""

    __slots__ = ("held",)
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, held: dict[str, Any]) -> None:
        self.held = held

    def __getitem__(self, key: str) -> Any:
        value = self.held[key]
        return value.decode(b"".join(value.pieces)) if type(value) is LongValue else value

    def __contains__(self, key: object) -> bool:
        return key in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


class Part(NamedTuple):
    """The attributes `<prefix><number>.<field>` of one message, or with no label, any one attribute."""

    label: str
    prefix: str
    number: int
    fields: Fields


class CompactAttributes(Mapping[str, Any]):
    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self.unnumbered = _merged([part.fields for part in parts if not part.label])

    def numbered(self, prefix: str) -> list[Fields]:
        """As `values.numbered`. A message that several spans hold is the same object in each."""
        found = _merged_by([(part.number, part.fields) for part in self._parts if part.prefix == prefix])
        return list(map(found.__getitem__, sorted(found)))

    @cached_property
    def _by_label(self) -> dict[str, Fields]:
        return _merged_by([(part.label, part.fields) for part in self._parts])

    def __getitem__(self, key: str) -> Any:
        match = NUMBERED_KEY.match(key)
        return self._by_label[match[1]][match[4]] if match else self.unnumbered[key]

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) if NUMBERED_KEY.match(key) else key in self.unnumbered

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(part.label + field for part in self._parts for field in part.fields))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


def _merged_by(keyed: list[tuple[_Key, Fields]]) -> dict[_Key, Fields]:
    found = dict(keyed)
    if len(found) < len(keyed):
        together: dict[_Key, list[Fields]] = {}
        for key, fields in keyed:
            together.setdefault(key, []).append(fields)
        found.update((key, _merged(several)) for key, several in together.items() if len(several) > 1)
    return found


def _merged(several: list[Fields]) -> Fields:
    return Fields({key: value for fields in several for key, value in fields.held.items()})
