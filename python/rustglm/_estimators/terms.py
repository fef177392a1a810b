"""A fitted model by its terms: their names, their columns and their parts of a prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._backends.dispatch import make_problem
from .._backends.predict import linear_predictions
from .._input.checks import Floats
from .._input.frames import _is_instance, validate_columns
from .._input.matrices import as_matrix
from .._input.rows import Inputs
from .._input.tables import collected
from .._spec.options import fit_options, term_options
from .._spec.problem import Problem
from .._terms.blocks import encode
from .._terms.encoding import Encoding
from .._terms.predicting import read_table
from .base import LinearModel

Names = NDArray[np.object_]


def coef_names(encoding: Encoding | None, features: Names | None, width: int) -> Names:
    """Columns without names are x0, x1 and so on, as in scikit-learn."""
    if encoding is not None:
        return encoding.coef_names
    return np.array([f"x{j}" for j in range(width)], object) if features is None else features


def coef_terms(encoding: Encoding | None, features: Names | None, width: int) -> Names:
    return coef_names(None, features, width) if encoding is None else encoding.coef_terms


def design_matrix(encoding: Encoding | None, X: Any) -> Any:
    if encoding is None:
        return as_matrix(X).as_array().copy()
    return encode(encoding, read_table(encoding, X)).matrix().as_array()


def _term_parts(encoding: Encoding, X: Any, coefs: Floats) -> Floats:
    """By class, term and row."""
    rows, n_terms = encode(encoding, table := read_table(encoding, X)), len(encoding.terms)
    parts = np.zeros((len(coefs), n_terms + len(encoding.effects), rows.n_rows))
    for place, effect in enumerate(encoding.effects, n_terms):
        parts[:, place] = effect.on_rows(table, encoding.missing, encoding.unseen)
    # The column -1 reads this 0.
    padded = np.pad(coefs, ((0, 0), (0, 1)))
    for place, layout in enumerate(encoding.layouts):
        for block in rows.blocks(layout):
            columns, values = block.entries(rows.n_rows)
            parts[:, place] += padded[:, columns] * values
    return parts


class TermModel(LinearModel):
    """An estimator that takes factors and formulas."""

    def _problem(self, inputs: Inputs, *, penalised: bool) -> Problem:
        options = fit_options(self, self._classifies)
        return make_problem(options, inputs, term_options(self, penalised=penalised))

    def _columns(self) -> tuple[Encoding | None, Names | None, int]:
        check_is_fitted(self)
        return self._encoding, getattr(self, "feature_names_in_", None), self.coef_.shape[-1]

    @property
    def coef_names_(self) -> Names:
        """The name of each column of `coef_`, such as ``area[B]``."""
        return coef_names(*self._columns())

    @property
    def coef_terms_(self) -> Names:
        """The term of each column of `coef_`, such as ``area``."""
        return coef_terms(*self._columns())

    @property
    def selected_terms_(self) -> list[str]:
        """The terms that have a coefficient other than 0."""
        return list(dict.fromkeys(self.coef_terms_[np.atleast_2d(self.coef_).any(axis=0)]))

    @property
    def fixed_effects_(self) -> dict[str, Any]:
        """For each term after the formula's bar, a pandas series of its levels' effects.

        A level whose outcomes are all 0, or all 1, has an infinite one.
        """
        if (encoding := self._columns()[0]) is None or not encoding.effects:
            raise AttributeError("fixed_effects_ needs a formula with factors after |")
        return {effect.name: effect.as_series() for effect in encoding.effects}

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = collected(X)
        if self._encoding is None:
            validate_columns(self, X, reset=False)
        return X

    def design_matrix(self, X: Any) -> Any:
        """X as numbers, with a column for each of `coef_names_` and none for the intercept.

        It is a SciPy CSR array if the model has a factor or X is sparse, and else a NumPy array.
        """
        return design_matrix(self._encoding, self._checked(X))

    def contributions(self, X: Any) -> Any:
        """Each term's part of the linear prediction, as a pandas frame with a column a term.

        A row's sum, plus the intercept and the offset, is its linear prediction. With more than
        two classes, the columns are (class, term) pairs; with several targets, (number, term).
        """
        import pandas

        X, coefs = self._checked(X), np.atleast_2d(self.coef_)
        if self._encoding is None:
            matrix, columns = as_matrix(X), list(self.coef_terms_)
            # This finds NaN and infinity.
            linear_predictions(matrix, coefs[0], 0.0, self.n_jobs)
            array = matrix.as_array()
            parts = (
                coefs[:, :, np.newaxis] * (array.toarray() if sparse.issparse(array) else array).T
            )
        else:
            parts = _term_parts(self._encoding, X, coefs)
            columns = [term.name for term in self._encoding.terms]
            columns += [effect.name for effect in self._encoding.effects]
        if len(coefs) > 1:
            columns = pandas.MultiIndex.from_product([self._output_labels(), columns])
        index = X.index if _is_instance(X, "pandas", "DataFrame") else None
        return pandas.DataFrame(np.concatenate(parts).T, index, columns)
