"""tick's three learners."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from .._backends.dispatch import lazy_on_dask
from .._estimators.base import Classifier, Regressor
from .._input.checks import Floats, non_negative, one_of, vector
from .._input.frames import check_aligned
from .._input.rows import Inputs
from .._spec.penalty import make_blocks, refuse_single_columns
from .._spec.records import Penalty
from ..penalties import TV, Binarsity
from ..prox import Prox, ProxBinarsity, ProxTV
from ..prox._coupled import checked_blocks
from ._base import Learner, strength


class _GLMLearner(Learner):
    blocks_start: Any
    blocks_length: Any

    def _penalty(self, d: int) -> tuple[Penalty, Prox]:
        """In the engine's terms at unit strength, and as an operator."""
        names = ["none", "l2", "l1", "elasticnet", "tv", "binarsity"]
        name = one_of(self.penalty, "penalty", names)
        if name == "tv":
            blocks = make_blocks(TV(), np.arange(d), [d])
            return Penalty(None, blocks=(blocks,)), ProxTV(strength(self.C), (0, d))
        if name != "binarsity":
            return Penalty(self._l1_ratio()), self._elastic_net(d)
        starts, lengths = checked_blocks(self.blocks_start, self.blocks_length, d)
        refuse_single_columns(lengths, starts.tolist(), "blocks_length")
        columns = np.concatenate(list(map(np.arange, starts, starts + lengths)))
        blocks = make_blocks(Binarsity(), columns, lengths)
        prox = ProxBinarsity(strength(self.C), starts, lengths, (0, d))
        return Penalty(None, blocks=(blocks,)), prox

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fits the model; the arguments are those of `rustglm.GLMClassifier.fit`."""
        problem = self._problem(Inputs(X, y, sample_weight, offset))
        d, start = problem.shape[1], self._warm_start(problem)
        penalty, prox = self._penalty(d)
        alpha = strength(self.C) * (self.penalty != "none")
        first = start and np.append(start.coef, [start.intercept] * problem.options.fit_intercept)
        x, fitted, warn = self._solve(problem, problem, penalty, alpha, prox, first)
        self._set_model(X, problem, x[:d].copy(), float(x[d:].sum()))
        self._store_parameters(fitted)
        warn()
        return self


@dataclass(eq=False, repr=False)
class LogisticRegression(_GLMLearner, Classifier):
    """tick's `C` is scikit-learn's `C` times the number of rows.

    This classifier of two classes minimises ``mean logistic loss + penalty / C``. It is a
    scikit-learn estimator that also has tick's names.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", "tv", "binarsity", "none"}
    C : float, optional
        None or infinity gives no penalty. Blocks of "binarsity" still sum to 0.
    solver : {"auto", "gd", "agd", "bfgs", "sgd", "adagrad", "svrg", "saga", "sdca"}
        "auto" is the engine of `rustglm.GLMClassifier`, and by far the fastest. The others are
        those of `rustglm.solver`. All minimise the same objective.
    sdca_ridge_strength : float
        The least strength of the ridge that "sdca" needs. The ridge's centre follows the iterates,
        so it sets the solver's pace and does not move the optimum.
    step : float, optional
        For the named solvers that have one.
    tol : float
        With every solver, the largest `gap_` that counts as converged.
    elastic_net_ratio : float
        The share of L1.
    blocks_start, blocks_length : lists of int
        For "binarsity"; `rustglm.preprocessing.FeaturesBinarizer` has them.

    Attributes
    ----------
    weights, intercept, classes
        tick's names for `coef_`, `intercept_` and `classes_`. As in tick, the first two are
        float32 if X was; `coef_` and `intercept_` keep all the digits that `gap_` is about.
    gap_, converged_, n_iter_
        As in `rustglm.GLMClassifier`.
    history_ : History
        Under "auto" it has only the last iterate.
    """

    loss = "logistic"
    _multi_class = False

    fit_intercept: bool = True
    penalty: str = "l2"
    C: float | None = 1e3
    solver: str = "auto"
    step: float | None = None
    tol: float = 1e-5
    max_iter: int = 100
    verbose: bool = False
    warm_start: bool = False
    print_every: int = 10
    record_every: int = 10
    sdca_ridge_strength: float = 1e-3
    elastic_net_ratio: float = 0.95
    random_state: int | None = None
    blocks_start: Any = None
    blocks_length: Any = None

    def _curvature(self, typical_target: float) -> float:
        return 0.25

    @property
    def classes(self) -> NDArray[Any] | None:
        """`classes_`; None before `fit`."""
        return getattr(self, "classes_", None)


@dataclass(eq=False, repr=False)
class LinearRegression(_GLMLearner, Regressor):
    """tick's `C` is scikit-learn's `C` times the number of rows n.

    This minimises ``mean (z - y)^2 / 2 + penalty / C``, like scikit-learn's ``Ridge(alpha=n / C)``
    or ``Lasso(alpha=1 / C)``. The options are those of `LogisticRegression`.
    """

    loss = "squared"

    fit_intercept: bool = True
    penalty: str = "l2"
    C: float | None = 1e3
    solver: str = "auto"
    step: float | None = None
    tol: float = 1e-5
    max_iter: int = 100
    verbose: bool = False
    warm_start: bool = False
    print_every: int = 10
    record_every: int = 1
    elastic_net_ratio: float = 0.95
    random_state: int | None = None
    blocks_start: Any = None
    blocks_length: Any = None


@dataclass(eq=False, repr=False)
class PoissonRegression(_GLMLearner, Regressor):
    """tick's `C` is scikit-learn's `C` times the number of rows.

    This minimises ``mean (exp(z) - y z) + penalty / C``. `predict` rounds, as tick's does; for the
    mean, use `decision_function` or `rustglm.GLMRegressor`. The options are those of
    `LogisticRegression`.
    """

    loss = "poisson"

    step: float | None = 1e-3
    fit_intercept: bool = True
    penalty: str = "l2"
    C: float | None = 1e3
    tol: float = 1e-5
    max_iter: int = 100
    solver: str = "auto"
    verbose: bool = False
    warm_start: bool = False
    print_every: int = 10
    record_every: int = 1
    elastic_net_ratio: float = 0.95
    random_state: int | None = None
    blocks_start: Any = None
    blocks_length: Any = None

    def _curvature(self, typical_target: float) -> float:
        # Near the optimum the second derivative, exp(z), is about the count.
        return max(typical_target, 1.0)

    @lazy_on_dask()
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The mean count, exp(z)."""
        return np.exp(self._linear_prediction(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The mean, rounded to a whole count. `decision_function` gives the mean itself."""
        return np.rint(self.decision_function(X, offset))

    def loglik(self, X: Any, y: Any, offset: Any = None) -> float:
        """The mean negative log-likelihood, with log(y!)."""
        z = self._linear_prediction(X, offset)
        check_aligned(X, y=y)
        counts = non_negative(vector(y, "y", len(z)), "y")
        return float(np.mean(np.exp(z) - counts * z + gammaln(counts + 1)))
