"""What Python knows of each loss. The formulas are in the core, under the same names."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ._checks import Floats


class LossInfo(NamedTuple):
    classifies: bool
    #: The mean of y, from the linear prediction. Classifiers have none.
    mean: Callable[[Floats], Floats] = np.asarray
    non_negative: bool = False
    #: Batch fits need a second derivative.
    smooth: bool = True


LOSSES = {
    "hinge": LossInfo(classifies=True, smooth=False),
    "logistic": LossInfo(classifies=True),
    "poisson": LossInfo(classifies=False, mean=np.exp, non_negative=True),
    "squared": LossInfo(classifies=False),
}


def loss_names(*, classifies: bool | None = None, online: bool = False) -> list[str]:
    usable = {name: info for name, info in LOSSES.items() if online or info.smooth}
    return [name for name, info in usable.items() if classifies in (None, info.classifies)]
