"""Survival times: the y of a Cox model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .checks import floats, is_dask, is_masked, refuse_where
from .targets import as_labels, missing_y

_FIELDS = {"event", "time", "entry", "strata"}


class Strata(NamedTuple):
    """Row i is in the stratum `labels[codes[i]]`."""

    codes: NDArray[np.uint32]
    labels: list[Any]


def refuse_dask_for_cox(**arguments: Any) -> None:
    for name, value in arguments.items():
        if is_dask(value):
            raise ValueError(
                f"{name} is a Dask collection, which Cox regression does not take, as a risk set "
                "spans partitions; call compute() first"
            )


def _one_a_row(values: NDArray[Any], name: str, length: int) -> NDArray[Any]:
    if values.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},); got {values.shape}")
    return values


def _events(event: Any, length: int) -> NDArray[np.bool_]:
    codes = _one_a_row(floats(event, "event"), "event", length)
    bad = (codes != 0) & (codes != 1)
    rule = "must be 1 or True for an event, and 0 or False for a censored time"
    if bad.any() and ((codes == 1) | (codes == 2)).all():
        rule += ". These are R's codes, 1 for censored and 2 for an event, so pass event == 2"
    refuse_where(bad, codes, "event", rule)
    return np.asarray(codes == 1)


def read_strata(strata: Any, length: int) -> Strata:
    """A single label stands for all rows."""
    import pandas

    refuse_dask_for_cox(strata=strata)
    if is_masked(strata):
        raise ValueError("strata has masked entries; give every row a label")
    labels = as_labels(strata)
    labels = np.repeat(labels, length) if labels.ndim == 0 else labels
    codes, distinct = pandas.factorize(_one_a_row(labels, "strata", length))
    if (missing := codes < 0).any():
        raise ValueError(f"strata has no label in row {missing.argmax()}")
    return Strata(codes.astype(np.uint32), distinct.tolist())


def Surv(time: Any, event: Any, entry: Any = None, strata: Any = None) -> NDArray[np.void]:
    """The y of a Cox model, as a structured array, which splitters and pipelines carry along.

    Parameters
    ----------
    time : array of shape (n_samples,)
        When the event happened, or the row was last seen without it.
    event : array of shape (n_samples,)
        1 or True for an event, 0 or False for a censored time.
    entry : array of shape (n_samples,), optional
        The row is at risk only after this time.
    strata : array of shape (n_samples,), optional
        Labels. Each stratum has a baseline hazard of its own.
    """
    refuse_dask_for_cox(time=time, event=event, entry=entry, strata=strata)
    times = floats(time, "time")
    if times.ndim != 1:
        raise ValueError(f"time must be a vector; got shape {times.shape}")
    refuse_where(~np.isfinite(times), times, "time", "must not be missing or infinite")
    fields: dict[str, NDArray[Any]] = {"event": _events(event, len(times)), "time": times}
    if entry is not None:
        entries = fields["entry"] = _one_a_row(floats(entry, "entry"), "entry", len(times))
        refuse_where(np.isnan(entries), entries, "entry", "must not be missing")
        if (early := times <= entries).any():
            row = early.argmax()
            raise ValueError(
                f"time must be after entry; row {row} has the time {times[row]} and the entry "
                f"{entries[row]}"
            )
    if strata is not None:
        read_strata(strata, len(times))
        fields["strata"] = as_labels(strata)
    y = np.empty(len(times), [(name, values.dtype) for name, values in fields.items()])
    for name, values in fields.items():
        y[name] = values
    return y


def field(y: NDArray[np.void], name: str) -> Any:
    """None if y does not have it."""
    return y[name] if name in (y.dtype.names or ()) else None


def read_survival(y: Any, length: int) -> NDArray[np.void]:
    """From `Surv`, or from scikit-survival: a boolean field and then the time, by any names."""
    if y is None:
        raise missing_y()
    refuse_dask_for_cox(y=y)
    names: tuple[str, ...] = (y.dtype.names if isinstance(y, np.ndarray) else None) or ()
    if {"event", "time"} <= set(names) <= _FIELDS:
        found = Surv(**{name: y[name] for name in names})
    elif len(names) == 2 and y.dtype[0].kind == "b":
        found = Surv(y[names[1]], y[names[0]])
    else:
        given = f"the fields {names}" if names else type(y).__name__
        raise ValueError(
            "y of a Cox model must be rustglm.Surv(time, event), or the left side of the formula "
            f"Surv(time, event); got {given}"
        )
    if len(found) != length:
        raise ValueError(f"X and y have inconsistent numbers of samples: {length} and {len(found)}")
    return found
