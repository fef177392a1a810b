"""Which coefficients the data determine, and the inverse of the information on those."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._input.checks import Floats
from .._spec.problem import Problem
from .._spec.records import Penalty
from . import sums
from .record import ALIASED, SEPARATED
from .sums import At

#: Each round finds the rows that lead the separation among those that are left.
_MOST_ROUNDS = 20
#: Standardising rounds a coefficient that is at its bound.
_BOUND_ROUNDING = 1e-12
#: A variance that grows this much without the separated rows rests on what is left of their weight.
_SWOLLEN = 1e10


class Factors(NamedTuple):
    """As in `Statistics`, for weights that sum to 1."""

    basis: Floats
    null: Floats
    is_weak: bool


def held_coefficients(penalty: Penalty, coef: Floats) -> list[int]:
    """Those at a bound, or held at 0 by an infinite factor. The first column has the number 1."""
    if penalty.bounds is None and penalty.factors is None:
        return []
    held = np.zeros(len(coef), bool) if penalty.factors is None else np.isinf(penalty.factors)
    for side in penalty.bounds or ():
        held |= np.abs(coef - side) <= _BOUND_ROUNDING * np.abs(coef)
    return [j + 1 for j in np.flatnonzero(held).tolist()]


class Information(NamedTuple):
    """Factorises information matrices of one problem."""

    problem: Problem
    #: The coefficients that are free.
    members: list[int]
    precision: float

    def factorise(self, gram: Floats, at: At) -> Factors:
        def products(directions: Floats) -> Floats:
            return np.array(self.problem.sum_rows(sums.products, (at, directions))[0])

        return Factors(*_core.factorise(gram, at.centres, self.members, self.precision, products))

    def measure(self, at: At) -> tuple[Factors, Floats, Floats, int]:
        """The factors, and then the results of `sums.information`."""
        gram, gradient, n_rows = self.problem.sum_rows(sums.information, at)
        return self.factorise(np.array(gram), at), gram, gradient, n_rows

    def without_separated_rows(self, at: At) -> tuple[At, Factors, dict[int, str]]:
        """For a fit with no minimiser. In the limit the separated rows have no information, and the
        coefficients that the other rows leave undetermined are the separated ones.
        """
        at, before = at._replace(steps=()), -1
        for _ in range(_MOST_ROUNDS):
            factors, gram, gradient, n_rows = self.measure(at)
            if n_rows in (0, before):
                break
            gradient = gradient + gradient[0] * np.append(0.0, at.centres)
            step = -(factors.basis @ gradient) @ factors.basis
            at, before = at._replace(steps=(*(at.steps or ()), step)), n_rows
        undetermined = moving(factors.null, gram) if n_rows else self.members
        return at, factors, dict.fromkeys(undetermined, SEPARATED)


def _moves(null: Floats, gram: Floats) -> Floats:
    """How far each coefficient's part of each direction moves the predictions."""
    spreads = np.sqrt(gram.diagonal() / gram[0, 0])
    moves = np.abs(null) * spreads
    # A constant column has no spread, and is a direction of its own.
    is_constant = np.count_nonzero(null[:, 1:], axis=1) == 1
    moves[is_constant, 1:] = np.where(null[is_constant, 1:] != 0, np.inf, 0)
    return np.asarray(moves)


def moving(null: Floats, gram: Floats) -> list[int]:
    """The coefficients that take part in a null direction."""
    return np.flatnonzero((_moves(null, gram) > 1).any(axis=0)).tolist()


def swollen(limit: Factors, flat: Factors, mean_information: float) -> list[int]:
    """The coefficients that only the separated rows determine, if the columns were demeaned.

    Those rows still had a little weight then, so such a column is small on the others, and not 0.
    """
    own, usual = ((each.basis**2).sum(axis=0) for each in (limit, flat))
    return np.flatnonzero((usual > 0) & (own * mean_information > _SWOLLEN * usual)).tolist()


def aliased(null: Floats, gram: Floats, coef: Floats) -> dict[int, str]:
    """A constant column whose coefficient is 0 is as good as absent, and spares the intercept."""
    if not len(null):
        return {}
    takes_part = _moves(null, gram) > 1
    takes_part[:, 0] &= (takes_part[:, 1:] & (coef != 0)).any(axis=1) | (
        takes_part[:, 1:].sum(axis=1) != 1
    )
    return dict.fromkeys(np.flatnonzero(takes_part.any(axis=0)).tolist(), ALIASED)
