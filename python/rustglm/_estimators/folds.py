"""What the folds of a search saw at its choice."""

from collections.abc import Sequence

import numpy as np

from .._backends import predict as _predict
from .._input.checks import Floats
from .._selection.search import Search
from .._spec.problem import CrossValidation, Problem


def _responses(z: Floats, problem: Problem) -> Floats:
    """From a row for each output, to the shape of `predict` or `predict_proba`."""
    loss, z = problem.options.loss, z[0] if len(z) == 1 else z.T
    if problem.classes is None:
        return _predict.means(z, loss)
    if not (loss._is_log_odds or loss._is_binary):
        return _predict.margins(z, loss)
    return _predict.probabilities(_predict.log_odds(z, loss), problem.classes)


def out_of_fold(
    search: Search, cv: CrossValidation, problem: Problem, candidate: int, chosen: Sequence[int]
) -> tuple[Floats, Floats | None]:
    """Each row's mean held-out prediction, and the share of the folds that use each column.

    `chosen` has the number of an alpha, or of one for each target.
    """
    (n, d), size = problem.shape, problem.outputs.size
    places = np.broadcast_to(chosen, size)
    sums = np.zeros(_responses(np.zeros((size, n)), problem).shape)
    counts, used = np.zeros(sums.shape), np.zeros((cv.n_splits, d), bool)
    for paths in (piece[candidate] for piece in search.pieces):
        is_here = (places >= 0) & (places < len(paths[0].alphas))
        own, places = np.where(is_here, places, 0).tolist(), places - len(paths[0].alphas)
        folds = cv.held_out(search.penalties[candidate], paths, own) if is_here.any() else ()
        for fold, (rows, z, coefs) in enumerate(folds):
            share = is_here if problem.outputs.are_targets else True
            sums[rows] += np.where(share, _responses(z, problem), 0)
            counts[rows] += share
            if coefs is not None:
                used[fold] |= coefs[is_here].any(axis=0)
    with np.errstate(invalid="ignore"):
        return sums / counts, used.mean(axis=0) if cv.n_splits else None
