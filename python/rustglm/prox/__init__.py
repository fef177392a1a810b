"""Proximal operators.

`range=(start, end)` limits an operator to those entries, and v stands for them. `positive=True`
adds the constraint v >= 0 to `call`. Every constructor argument is an attribute that can be set.
"""

from .._storage import publish as _publish
from ._balls import ProxL1Ball, ProxL2Ball
from ._base import Prox
from ._coupled import (
    ProxBinarsity,
    ProxEquality,
    ProxGroupL1,
    ProxL2,
    ProxNuclear,
    ProxSlope,
    ProxTV,
)
from ._multi import ProxMulti
from ._separable import ProxElasticNet, ProxL1, ProxL1w, ProxL2Sq, ProxPositive, ProxZero

__all__ = [
    "Prox",
    "ProxBinarsity",
    "ProxElasticNet",
    "ProxEquality",
    "ProxGroupL1",
    "ProxL1",
    "ProxL1Ball",
    "ProxL1w",
    "ProxL2",
    "ProxL2Ball",
    "ProxL2Sq",
    "ProxMulti",
    "ProxNuclear",
    "ProxPositive",
    "ProxSlope",
    "ProxTV",
    "ProxZero",
]
_publish(globals())
