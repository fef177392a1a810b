"""Applies an encoding to some rows. Dummies are never formed, and numbers are not copied."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from .._input.checks import Floats, vector
from .._input.columns import code_type
from .._input.matrices import Block, Matrix
from .._input.tables import Table
from .encoding import Encoding, Layout
from .reading import Numbers, Values, read_numbers
from .variables import Coded, FactorVariable


def combined(factors: Sequence[Coded], sizes: Sequence[int]) -> Coded:
    """Each row's cell, with the first factor varying fastest."""
    if len(factors) == 1:
        return factors[0]
    n_cells = int(np.prod(sizes))
    # A row without a level gets the count of cells added, and so falls beyond them.
    dtype, stride = code_type(n_cells * (len(factors) + 1)), 1
    cells = np.zeros(len(factors[0].codes), dtype)
    for (codes, places), size in zip(factors, sizes, strict=True):
        if len(places) <= size and np.array_equal(places, np.arange(len(places))):
            cells += codes.astype(dtype, copy=False) * dtype.type(stride)
        else:
            cells += np.where(places < 0, n_cells, places * stride).astype(dtype)[codes]
        stride *= size
    np.minimum(cells, dtype.type(n_cells), out=cells)
    return Coded(cells.astype(code_type(n_cells), copy=False), np.r_[np.arange(n_cells), -1])


class Encoded:
    """The rows of one frame or partition, under an encoding."""

    def __init__(self, encoding: Encoding, values: Sequence[Values], n_rows: int) -> None:
        """`values` has those of each variable."""
        self.encoding, self.values, self.n_rows = encoding, values, n_rows
        self.coded: dict[int, Coded] = {}
        self._columns: dict[int, list[Floats]] = {}
        self._cells: dict[tuple[int, ...], Coded] = {}
        for place, (variable, own) in enumerate(zip(encoding.variables, values, strict=True)):
            if isinstance(variable, FactorVariable):
                self.coded[place] = variable.coded(own, encoding.unseen)
            else:
                assert isinstance(own, Numbers)
                self._columns[place] = variable.columns(own)

    def cells(self, factors: Sequence[int]) -> Coded:
        """The combinations of the levels of these variables."""
        if (key := tuple(factors)) not in self._cells:
            sizes = [self.encoding.variables[place].size for place in key]
            self._cells[key] = combined([self.coded[place] for place in key], sizes)
        return self._cells[key]

    def blocks(self, layout: Layout) -> list[Block]:
        """Those of one term."""
        if layout.span.start == layout.span.stop:
            return []
        codes, columns = None, layout.cells[:1]
        if layout.factors:
            codes, places = self.cells(layout.factors)
            columns = layout.cells[places]
        if not layout.numbers:
            return [Block(codes, None, columns)]
        single = any(getattr(self.values[place], "single", False) for place in layout.numbers)
        choices = product(*(self._columns[place] for place in reversed(layout.numbers)))
        with np.errstate(all="ignore"):
            products = [reduce(np.multiply, chosen) for chosen in choices]
        return [
            Block(codes, values, np.where(columns < 0, columns, columns + shift), single)
            for values, shift in zip(products, layout.shifts, strict=True)
        ]

    def matrix(self) -> Matrix:
        blocks = [block for layout in self.encoding.layouts for block in self.blocks(layout)]
        return Matrix(blocks, (self.n_rows, self.encoding.n_columns))


def encode(encoding: Encoding, table: Table) -> Encoded:
    values = [variable.read(table, encoding.missing) for variable in encoding.variables]
    return Encoded(encoding, values, table.n_rows)


def total_offset(encoding: Encoding, table: Table, offset: Any) -> Any:
    """The formula's offsets plus the argument, as in R; None if there is neither."""
    if not encoding.offsets:
        return offset
    parts = [read_numbers(source, text, table, None).values for source, text in encoding.offsets]
    if offset is not None:
        parts.append(vector(offset, "offset", table.n_rows))
    return reduce(np.add, parts)
