"""Sends each call to the backend that suits X. Dask is imported only for a Dask collection."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any, TypeVar, cast

from .._input.checks import is_dask, refuse_dask
from .._input.frames import check_aligned
from .._input.rows import Inputs
from .._input.tables import collected
from .._input.targets import has_several_columns
from .._selection.metrics import mean_r2, score_sums, total_score
from .._spec.options import FitOptions
from .._spec.problem import Problem
from .._terms.encoding import Encoding
from .._terms.fitting import learn_design
from .._terms.learning import TermOptions
from .cox import CoxProblem
from .local import frame_problem, local_problem

_Method = TypeVar("_Method", bound=Callable[..., Any])


def make_problem(options: FitOptions, inputs: Inputs, terms: TermOptions) -> Problem:
    if options.loss._is_survival:
        return CoxProblem(options, inputs, terms)
    if not is_dask(inputs.X):
        design = learn_design(inputs, terms)
        return frame_problem(options, inputs, design) if design else local_problem(options, inputs)
    if has_several_columns(inputs.y):
        raise ValueError("y must be one column with Dask input; fit one target at a time")
    from .dask.problem import DaskProblem

    return DaskProblem(options, inputs, terms)


def lazy_on_dask(axis: int = 0) -> Callable[[_Method], _Method]:
    """Makes a method of X and `offset` return a Dask array for a Dask X, with rows on `axis`."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def dispatch(self: Any, X: Any, offset: Any = None) -> Any:
            if not is_dask(X):
                return method(self, collected(X), offset)
            from .dask.predict import lazily

            # A copy, so that a later fit does not change what is computed.
            return lazily(getattr(copy(self), method.__name__), X, offset, axis, self._encoding)

        return cast(_Method, dispatch)

    return decorate


def score(
    predict: Callable[..., Any], inputs: Inputs, classifies: bool, encoding: Encoding | None = None
) -> float:
    """The accuracy or the R2 of ``predict(X, offset)``."""
    if is_dask(inputs.X):
        from .dask.predict import partition_sums

        return total_score(partition_sums(predict, inputs, classifies, encoding), classifies)
    X, y, sample_weight, offset = inputs
    refuse_dask(y, "y")
    refuse_dask(sample_weight, "sample_weight")
    check_aligned(X, y=y, sample_weight=sample_weight)
    if (predictions := predict(X, offset)).ndim == 2:
        return mean_r2(predictions, y, sample_weight)
    return total_score([score_sums(predictions, y, sample_weight, classifies)], classifies)
