"""The arithmetic that fitting needs, with numpy where it is installed and without it elsewhere."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from itertools import chain, repeat
from operator import add, mul, sub

from failtrace_attributor.learning.minimise import Array

Line = tuple[list[int], list[float]]
"""The places in a row or column that are not 0, and their values."""


class ListArray:
    def __init__(self, values: Iterable[float]) -> None:
        self._values = list(values)

    def __add__(self, other: "ListArray") -> "ListArray":
        return ListArray(map(add, self._values, other._values))

    def __sub__(self, other: "ListArray") -> "ListArray":
        return ListArray(map(sub, self._values, other._values))

    def __mul__(self, factor: float) -> "ListArray":
        return ListArray(map(mul, self._values, repeat(factor)))

    def __matmul__(self, other: "ListArray") -> float:
        return float(sum(map(mul, self._values, other._values)))

    def tolist(self) -> list[float]:
        return self._values


class ListMatrix:
    def __init__(self, rows: Sequence[Line], width: int) -> None:
        self.zeros = ListArray([0.0] * width)
        self._rows = rows
        self._columns: list[Line] = [([], []) for _ in range(width)]
        for number, row in enumerate(rows):
            for column, value in zip(*row, strict=True):
                self._columns[column][0].append(number)
                self._columns[column][1].append(value)

    def by_row(self, weights: Array) -> list[float]:
        return _products(self._rows, weights.tolist())

    def by_column(self, errors: list[float]) -> Array:
        return ListArray(_products(self._columns, errors))


def _products(lines: Sequence[Line], factors: list[float]) -> list[float]:
    return [sum(map(mul, values, map(factors.__getitem__, places))) for places, values in lines]


class NumpyMatrix:
    """The columns of `blocks`, which are stacked, follow the sparse ones."""

    def __init__(self, rows: Sequence[Line], width: int, blocks: Sequence[Array]) -> None:
        import numpy as np

        self._np, self._width = np, width
        # Each row gets a 0 in the first column, because `reduceat` cannot sum an empty one.
        self._lengths = np.array([len(places) + 1 for places, _ in rows])
        self._starts = self._lengths.cumsum() - self._lengths
        self._columns = np.fromiter(chain.from_iterable([0, *places] for places, _ in rows), np.intp)
        self._values = np.fromiter(chain.from_iterable([0.0, *values] for _, values in rows), float)
        self._dense = np.vstack(blocks) if blocks else np.zeros((len(rows), 0))
        self.zeros = np.zeros(width + self._dense.shape[1])

    # With einsum and not @, whose threads cost more than they save at this size.
    def by_row(self, weights: Array) -> list[float]:
        sparse = self._np.add.reduceat(self._values * weights.take(self._columns), self._starts)
        dense = self._np.einsum("ij,j", self._dense, weights[self._width :].astype(self._dense.dtype))
        products: list[float] = (sparse + dense).tolist()
        return products

    def by_column(self, errors: list[float]) -> Array:
        np, array = self._np, self._np.array(errors)
        sparse = np.bincount(self._columns, self._values * array.repeat(self._lengths), self._width)
        return np.concatenate([sparse, np.einsum("ij,i", self._dense, array.astype(self._dense.dtype))])


def matrix_of(rows: Sequence[Line], width: int, blocks: Sequence[Array]) -> ListMatrix | NumpyMatrix:
    """`width` is at least 1."""
    return NumpyMatrix(rows, width, blocks) if blocks or find_spec("numpy") else ListMatrix(rows, width)
