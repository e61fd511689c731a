"""The two products that fitting needs, with numpy where it is installed and without it elsewhere."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from failtrace.attributor.learning.minimise import Vector, dot

Line = tuple[list[int], Vector]
"""The places in a row or column that are not 0, and their values."""


class ListMatrix:
    def __init__(self, rows: Sequence[Line], width: int) -> None:
        self.width = width
        self._rows = rows
        self._columns: list[Line] = [([], []) for _ in range(width)]
        for number, row in enumerate(rows):
            for column, value in zip(*row, strict=True):
                self._columns[column][0].append(number)
                self._columns[column][1].append(value)

    def by_row(self, weights: Vector) -> Vector:
        return [dot(values, map(weights.__getitem__, places)) for places, values in self._rows]

    def by_column(self, errors: Vector) -> Vector:
        return [dot(values, map(errors.__getitem__, places)) for places, values in self._columns]


class ArrayMatrix:
    """The columns of `blocks`, which are stacked, follow the sparse ones."""

    def __init__(self, rows: Sequence[Line], width: int, blocks: Sequence[Any] = ()) -> None:
        import numpy as np

        self._np, self._sparse_width = np, width
        self._rows = np.repeat(np.arange(len(rows)), [len(places) for places, _ in rows])
        self._columns = np.array([place for places, _ in rows for place in places], dtype=np.intp)
        self._values = np.array([value for _, values in rows for value in values])
        self._dense = np.vstack(blocks).astype(float) if blocks else np.zeros((len(rows), 0))
        self.width = width + self._dense.shape[1]

    # With einsum and not @, whose threads cost more than they save at this size.
    def by_row(self, weights: Vector) -> Vector:
        np, array = self._np, self._np.array(weights)
        sparse = np.bincount(self._rows, self._values * array[self._columns], len(self._dense))
        products: Vector = (sparse + np.einsum("ij,j", self._dense, array[self._sparse_width :])).tolist()
        return products

    def by_column(self, errors: Vector) -> Vector:
        np, array = self._np, self._np.array(errors)
        sparse = np.bincount(self._columns, self._values * array[self._rows], self._sparse_width)
        return [*sparse.tolist(), *np.einsum("ij,i", self._dense, array).tolist()]


def matrix_of(rows: Sequence[Line], width: int, blocks: Sequence[Any]) -> ListMatrix | ArrayMatrix:
    return ArrayMatrix(rows, width, blocks) if blocks or find_spec("numpy") else ListMatrix(rows, width)
