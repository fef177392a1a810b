"""New rows under a fitted model's encoding."""

from math import isfinite
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._input.checks import is_dask, vector
from .._input.frames import is_frame, validate_columns
from .._input.matrices import Matrix, as_matrix, check_shape
from .._input.tables import Table, collected, is_table
from .blocks import encode, total_offset
from .effects import total_effect
from .encoding import Encoding
from .reading import Numbers
from .variables import FactorVariable, Variable

_PLAIN = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


def read_table(encoding: Encoding, X: Any) -> Table:
    """With a formula, columns are found by name. Without, they must be those of the fit."""
    if not is_table(X) and not is_table(X := collected(X)):
        if is_dask(X) and is_frame(X):
            raise ValueError(
                "X is a Dask frame, which only fit, score and the predictions take; call "
                "compute() first, or use map_partitions"
            )
        raise ValueError(
            "This model reads its terms from a frame, so X must be a pandas, polars or Arrow "
            f"frame; got {type(X).__name__}"
        )
    table = Table(X)
    if not encoding.has_formula and table.keys != encoding.keys:
        if all(isinstance(key, str) for key in encoding.keys):
            estimator = BaseEstimator()
            estimator.feature_names_in_ = np.array(encoding.keys, object)
            validate_columns(estimator, X, reset=False)
        raise ValueError(f"X has the columns {table.keys}, but the fit had {encoding.keys}")
    check_shape((table.n_rows, 1))
    return table


def _first(variable: Variable, encoding: Encoding, table: Table) -> Any:
    """The first row's level, or its list of numbers. What is unusual takes the general route."""
    if variable.source[0] == "column":
        value = table.first(variable.source[1])
        if isinstance(variable, FactorVariable):
            if isinstance(value, str | int | np.integer) and variable.edges is None:
                place = variable.places.get(value)
                if place is not None and not isinstance(value, np.timedelta64):
                    return place
        elif type(value) in _PLAIN and isfinite(value) and not variable.basis:
            return [float(value)] + [0.0] * (variable.size - 1)
    values = variable.read(table, encoding.missing)
    if isinstance(variable, FactorVariable):
        codes, places = variable.coded(values, encoding.unseen)
        return int(places[codes[0]])
    assert isinstance(values, Numbers)
    return [float(column[0]) for column in variable.columns(values)]


def _one_row(encoding: Encoding, table: Table) -> Matrix:
    """As a sparse row. A few Python numbers are far quicker than as many arrays."""
    variables = encoding.variables
    found = [_first(variable, encoding, table) for variable in variables]
    columns, values = [], []
    for _, factors, numbers, cells, shifts in encoding.layouts:
        cell = 0
        for place in reversed(factors):
            if found[place] < 0:
                cell = -1
                break
            cell = cell * variables[place].size + found[place]
        if (first := cells.item(cell)) >= 0:
            products = [1.0]
            for place in numbers:
                products = [a * b for b in found[place] for a in products]
            columns += [first + shift for shift in shifts]
            values += products
    structure = np.array([0, len(columns)], np.uintp), np.array(columns, np.uint32)
    return Matrix(np.array(values, np.float64), (1, encoding.n_columns), structure)


def table_matrix(encoding: Encoding, table: Table) -> Matrix:
    return _one_row(encoding, table) if table.n_rows == 1 else encode(encoding, table).matrix()


def read_design(encoding: Encoding | None, X: Any, offset: Any = None) -> tuple[Matrix, Any]:
    """The matrix, and the formula's offsets and fixed effects plus the argument."""
    if encoding is None or type(X) is Matrix:
        return as_matrix(X), offset
    table = read_table(encoding, X)
    offset = total_offset(encoding, table, offset)
    if encoding.effects:
        own = total_effect(encoding.effects, table, encoding.missing, encoding.unseen)
        offset = own if offset is None else own + vector(offset, "offset", table.n_rows)
    return table_matrix(encoding, table), offset
