"""The options of a fit, as frozen records. A field has the name of the estimators' parameter."""

from numbers import Real
from typing import Any, NamedTuple, TypeVar

from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._input.checks import count, flag, naming, number, one_of
from .._input.frames import is_keyed
from .._input.targets import ClassWeight
from .._terms.learning import TermOptions
from ..losses import Loss
from ..losses._base import _as_loss
from ..penalties import BlockPenalty


class FitOptions(NamedTuple):
    """What a `Problem` needs besides its data. `fit_options` checks them."""

    loss: Loss
    #: The `loss` parameter as it was given, for messages and for the fitted model.
    given_loss: str | Loss
    fit_intercept: bool = True
    tol: float = 1e-6
    max_iter: int = 200
    class_weight: ClassWeight = None
    n_jobs: int | None = None
    verbose: int = 0
    #: Whether y may have more than two classes.
    multi_class: bool = True
    #: Whether a regression's y may have several columns.
    multi_target: bool = False


class PenaltyOptions(NamedTuple):
    """`make_penalty` checks them against the columns. Some may be a dict or a Series."""

    penalty: str | BlockPenalty
    penalty_factor: object
    feature_groups: object
    bounds: object
    l1_ratio: float | None
    standardize: bool


class GridOptions(NamedTuple):
    alphas: ArrayLike
    alpha_min_ratio: float | None


class CVOptions(NamedTuple):
    #: A count, a splitter, or (train, test) pairs.
    cv: Any
    random_state: object
    #: None, a scorer's name, or a callable.
    scoring: object
    #: The relaxed lasso's, falling from 1.
    gammas: tuple[float, ...] = (1.0,)
    keeps_folds: bool = False


_Record = TypeVar("_Record", PenaltyOptions, GridOptions, CVOptions)


def read_options(record: type[_Record], source: object) -> _Record:
    """Fills the record from the attributes of an estimator, but for fields with a default."""
    names = (name for name in record._fields if name not in record._field_defaults)
    return record(*(getattr(source, name) for name in names))


def fit_options(estimator: Any, classifies: bool | None) -> FitOptions:
    """`classifies` says which kind of loss the estimator takes; None allows both."""
    loss = _as_loss(estimator.loss, classifies)
    class_weight = getattr(estimator, "class_weight", None)
    one_of(estimator.solver, "solver", ["auto"])
    if estimator.random_state is not None:
        with naming("random_state is not valid"):
            check_random_state(estimator.random_state)
    if class_weight is not None and not loss.classifies:
        raise ValueError(
            f"class_weight has no effect with loss={estimator.loss!r}; leave it as None"
        )
    return FitOptions(
        loss=loss,
        given_loss=estimator.loss,
        fit_intercept=flag(estimator.fit_intercept, "fit_intercept"),
        tol=number(estimator.tol, "tol", positive=True),
        max_iter=count(estimator.max_iter, "max_iter"),
        class_weight=class_weight,
        multi_target=not loss.classifies,
        n_jobs=estimator.n_jobs,
        verbose=estimator.verbose,
    )


def is_zero(value: Any) -> bool:
    return isinstance(value, Real) and value == 0


def term_options(estimator: Any, *, penalised: bool) -> TermOptions:
    """`penalised` is False if alpha is 0."""
    formula, factors = estimator.formula, estimator.penalty_factor
    if not (formula is None or isinstance(formula, str)):
        raise ValueError(f"formula must be a string or None; got {formula!r}")
    keyed = factors.items() if is_keyed(factors) else ()
    return TermOptions(
        formula=formula,
        missing=one_of(estimator.missing, "missing", ["error", "indicator"]),
        unseen=one_of(estimator.unseen, "unseen", ["error", "zero"]),
        fit_intercept=flag(estimator.fit_intercept, "fit_intercept"),
        # Firth's penalty does not tell aliased columns apart, so factors drop their base level.
        penalised=penalised and estimator.penalty not in ("none", "firth") and not is_zero(factors),
        free=tuple(key for key, factor in keyed if is_zero(factor)),
    )
