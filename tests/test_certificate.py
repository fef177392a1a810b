"""On ill-conditioned columns, every fit converges, and its gap bounds its true excess."""

import warnings
import zlib

import pytest
from constructed import DESIGNS, construct
from rustglm import losses as L
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from table import MARGINS, PENALTIES, REGRESSIONS, as_loss, model_for

#: The losses whose slope is bounded, so that a wild target pulls no harder than a near one.
ROBUST = L.Huber | L.Absolute | L.Quantile | L.EpsilonInsensitive
LOSSES = [(loss, 2) for loss in MARGINS + REGRESSIONS] + [("logistic", 3)]
CASES = [
    (design, loss, classes)
    for design in DESIGNS
    for loss, classes in LOSSES
    if design != "wild" or isinstance(as_loss(loss), ROBUST)
]
#: With these penalties, a multinomial on raw powers of a year may end with a warning.
UNRESOLVED = "tv", "slope", "binarsity"


def check(design, loss, classes, penalty, seed):
    problem = construct(design, loss, classes, penalty, seed)
    X = sparse.csr_array(problem.X) if seed % 3 == 0 else problem.X
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = model_for(loss, **problem.options).fit(X, problem.y, **problem.given)
        early = model_for(loss, max_iter=3, **problem.options).fit(X, problem.y, **problem.given)
    assert problem.excess(model) <= model.gap_ + 1e-9, "the certificate is false"
    assert problem.excess(early) <= early.gap_ + 1e-9, "the certificate is false"
    if not model.converged_ and (design, classes) == ("polynomial", 3) and penalty in UNRESOLVED:
        pytest.xfail("the classes' scores cancel beyond float64; see docs/limits.md")
    assert model.converged_
    assert problem.excess(model) >= -1e-6, "the construction is not optimal"


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("design", "loss", "classes"), CASES, ids=str)
def test_the_gap_bounds_the_excess_over_a_known_minimiser(design, loss, classes, penalty):
    check(design, loss, classes, penalty, zlib.crc32(f"{design}{loss}{classes}{penalty}".encode()))
