"""Options that go by the names of terms and coefficients, as options by position."""

from collections.abc import Collection, Hashable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from .._input.checks import floats
from .._input.frames import _has_default_index, is_keyed
from .._input.targets import refuse_missing_labels
from .._terms.encoding import Encoding
from .._terms.learning import spellings, squeezed
from .options import PenaltyOptions


def _entries(option: Any, name: str, encoding: Encoding) -> list[tuple[Any, Any]]:
    """Each key's columns and value. Coefficients come after terms, and so overrule them."""
    if not isinstance(option, Mapping) and not option.index.is_unique:
        raise ValueError(f"{name} has {option.index[option.index.duplicated()][0]!r} twice")
    spans: dict[Hashable, slice] = {}
    for term, layout in zip(encoding.terms, encoding.layouts, strict=True):
        own = [encoding.variables[place] for place in term.variables]
        for key in spellings(own):
            spans.setdefault(key, layout.span)
    of_terms, others = [], []
    for key, value in option.items():
        if squeezed(key) in spans:
            of_terms.append((spans[squeezed(key)], value))
        else:
            others.append((key, value))
    columns = {key: j for j, key in enumerate(encoding.coef_names)} if others else {}
    for key, _ in others:
        if key not in columns:
            known = [term.name for term in encoding.terms][:1000] + list(columns)[:1000]
            near = get_close_matches(str(key)[:100], known, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"{name} has {key!r}, which is not a term or a coefficient{hint}")
    return of_terms + [(columns[key], value) for key, value in others]


def _is_named(option: Any, encoding: Encoding) -> bool:
    """A Series with the default index goes by position, unless those are the columns' labels."""
    if isinstance(option, Mapping) or not is_keyed(option):
        return isinstance(option, Mapping)
    return not _has_default_index(option) or set(option.index) == set(encoding.keys)


def _numbers(entries: list[tuple[Any, Any]], name: str, size: int, default: float) -> Any:
    found = np.full(size, default)
    for columns, value in entries:
        number = floats(default if value is None else value, name)
        if number.ndim:
            raise ValueError(f"each entry of {name} must be one number; got {value!r}")
        found[columns] = number
    return found


def _vector(option: Any, name: str, encoding: Encoding, default: float) -> Any:
    if not _is_named(option, encoding):
        return option.tolist() if is_keyed(option) else option
    return _numbers(_entries(option, name, encoding), name, encoding.n_columns, default)


def is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and np.iterable(value) and len(value) == 2


def _bounds(bounds: Any, encoding: Encoding) -> Any:
    sides = (0, -np.inf), (1, np.inf)
    if is_pair(bounds):
        return [_vector(bounds[k], f"bounds[{k}]", encoding, limit) for k, limit in sides]
    if not _is_named(bounds, encoding):
        return bounds
    entries = _entries(bounds, "bounds", encoding)
    for _, pair in entries:
        if not is_pair(pair):
            raise ValueError(f"each entry of bounds must be a pair (lower, upper); got {pair!r}")
    return [
        _numbers([(at, pair[k]) for at, pair in entries], "bounds", encoding.n_columns, limit)
        for k, limit in sides
    ]


def _groups(groups: Any, encoding: Encoding) -> Any:
    """What is not named stays in its term's group."""
    codes = encoding.term_numbers
    if groups is None:
        return codes
    if not _is_named(groups, encoding):
        return groups.tolist() if is_keyed(groups) else groups
    entries, numbers = _entries(groups, "feature_groups", encoding), dict[Hashable, int]()
    if not all(isinstance(label, Hashable) for _, label in entries):
        raise ValueError("each entry of feature_groups must be one label")
    refuse_missing_labels(np.fromiter((label for _, label in entries), object), "feature_groups")
    for columns, label in entries:
        codes[columns] = len(encoding.terms) + numbers.setdefault(label, len(numbers))
    return codes


def by_term(
    options: PenaltyOptions, encoding: Encoding, honoured: Collection[str]
) -> PenaltyOptions:
    """`honoured` has the options that the penalty takes."""
    if "feature_groups" in honoured:
        options = options._replace(feature_groups=_groups(options.feature_groups, encoding))
    return options._replace(
        penalty_factor=_vector(options.penalty_factor, "penalty_factor", encoding, 1.0),
        bounds=_bounds(options.bounds, encoding),
    )
