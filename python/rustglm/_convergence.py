"""The one warning of a call that did not converge."""

import warnings
from collections.abc import Iterable

from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._problem import AnyProblem


def _cause(stop: str, problem: AnyProblem) -> str:
    if stop == "max_iter":
        hint = "" if problem.classes is None else ", or the penalty if the classes are separable"
        return f"max_iter={problem.max_iter} was reached; raise it{hint}"
    if stop == "stalled":
        return "rounding error hides further progress; raise tol, or rescale extreme columns"
    if problem.classes is None:
        return "no minimiser exists, as the zero counts are separable from the rest; add a penalty"
    return "no minimiser exists, as the classes are separable (perfect separation); add a penalty"


def warn_unless_converged(paths: Iterable[_core.Path], problem: AnyProblem) -> None:
    fits = [fit for path in paths for fit in zip(path.stops, path.gaps, strict=True)]
    failed = [(stop, gap) for stop, gap in fits if stop != "converged"]
    if failed:
        subject = "The fit" if len(fits) == 1 else f"{len(failed)} of {len(fits)} fits"
        gap = max(gap for _, gap in failed)
        causes = ". Also, ".join(_cause(stop, problem) for stop in sorted(dict(failed)))
        message = f"{subject} did not converge (gap {gap:.2g}, tol {problem.tol:g}): {causes}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
