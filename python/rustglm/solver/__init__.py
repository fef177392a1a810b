"""Solvers that take a model and a prox: ``solver.set_model(model).set_prox(prox).solve()``."""

from .._storage import publish as _publish
from ._base import Solver
from ._batch import AGD, BFGS, GD, GFB, SCPG
from ._history import History
from ._stochastic import SAGA, SDCA, SGD, SVRG, AdaGrad

__all__ = [
    "AGD",
    "BFGS",
    "GD",
    "GFB",
    "SAGA",
    "SCPG",
    "SDCA",
    "SGD",
    "SVRG",
    "AdaGrad",
    "History",
    "Solver",
]
_publish(globals())
