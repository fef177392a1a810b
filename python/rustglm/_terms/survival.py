"""``Surv(...)`` on a formula's left side, and ``strata(...)`` on its right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.survival import Surv, field, read_survival
from .._input.tables import Table
from .expressions import Tree
from .reading import read_labels


def strata_labels(sources: Sequence[tuple[Tree, str]], table: Table) -> NDArray[np.object_]:
    """Each row's label; with several variables, the tuple of its labels."""
    columns = []
    for source, text in sources:
        codes, values, _ = read_labels(source, text, table, None)
        columns.append(np.fromiter(values, object, len(values))[codes])
    if len(columns) == 1:
        return columns[0]
    return np.fromiter(zip(*columns, strict=True), object, table.n_rows)


def with_strata(y: Any, sources: Sequence[tuple[Tree, str]], table: Table) -> NDArray[np.void]:
    """y, with the strata of the formula in place of any of its own."""
    y = read_survival(y, table.n_rows)
    return Surv(y["time"], y["event"], field(y, "entry"), strata_labels(sources, table))
