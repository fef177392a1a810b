"""An encoding from the partitions of a Dask frame: one round learns it, and one weighs it."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._input.matrices import as_matrix, check_shape
from ..._input.rows import Inputs
from ..._input.tables import Table, is_table
from ..._input.targets import check_total_weight, missing_y, sample_weights
from ..._terms.blocks import encode, total_offset
from ..._terms.calls import Call
from ..._terms.encoding import Encoding
from ..._terms.expressions import columns_of
from ..._terms.fitting import refuse_term_options, refuse_two_targets
from ..._terms.formula import parse_formula
from ..._terms.learning import TermOptions, learn
from ..._terms.reading import Numbers, described, read_call, read_response
from ..._terms.summaries import LevelSummary, NumberSummary, Summary, merge, summarise
from ..._terms.variables import NumberVariable
from ..._terms.weights import Tally, tally, weighed
from .fingerprint import data_changed
from .partitions import Partitions

#: Exact knots need every distinct value of a column in one place. These take 80 MB with counts.
MOST_DISTINCT = 5_000_000


class _Seen(NamedTuple):
    """What some partitions hold."""

    weight: float
    summaries: list[Summary]
    #: Of each variable that is a categorical column: all its categories, used or not.
    categories: list[list[Any] | None]


def _weights(part: Inputs) -> Any:
    given = part.sample_weight
    return None if given is None else sample_weights(given, len(part.X), partial=True)


def _counted(call: Call, summary: Summary, counts: Any = None) -> Summary:
    """With each value once, beside its count of rows."""
    if isinstance(summary, LevelSummary) or summary.values is None:
        return summary
    values, places = np.unique(summary.values, return_inverse=True)
    if len(values) > MOST_DISTINCT:
        raise ValueError(
            f"on Dask, {call.name} takes at most {MOST_DISTINCT:,} distinct values, since it is "
            "learnt from all of them; round the column, or give cut() its edges"
        )
    return summary._replace(values=values, counts=np.bincount(places, counts).astype(np.int64))


def _categories(call: Call, table: Table) -> list[Any] | None:
    if call.source[0] != "column" or call.function not in ("", "C"):
        return None
    categories = getattr(table.native(call.source[1]).dtype, "categories", None)
    return None if categories is None else list(categories.tolist())


def _see(part: Inputs, shared: tuple[list[Call], str]) -> _Seen | None:
    (calls, missing), table = shared, Table(part.X)
    if not table.n_rows:
        return None
    weights, summaries = _weights(part), []
    categories = [_categories(call, table) for call in calls]
    for call, listed in zip(calls, categories, strict=True):
        summary = _counted(call, summarise(call, read_call(call, table, missing), weights))
        if listed is not None and isinstance(summary, LevelSummary):
            # A short partition reads only the categories that it uses, which loses their order.
            zeros = np.zeros(len(listed))
            summary = merge(call, LevelSummary(listed, zeros, zeros, summary.order), summary)
        summaries.append(summary)
    return _Seen(table.n_rows if weights is None else weights.sum(), summaries, categories)


def _like(summary: Summary, other: Summary) -> Summary:
    """A partition in which a column of labels is all missing may hold it as numbers."""
    if not (isinstance(summary, NumberSummary) and isinstance(other, LevelSummary)):
        return summary
    if summary.low <= summary.high:
        return summary
    return LevelSummary([None], np.ones(1), np.array([summary.missing_weight]), other.order)


def _merge_variable(call: Call, first: Any, second: Any, *, same_categories: bool) -> Summary:
    merged = merge(call, _like(first, second), _like(second, first))
    if isinstance(merged, NumberSummary):
        if merged.values is None:
            return merged
        return _counted(call, merged, np.r_[first.counts, second.counts])
    if same_categories:
        return merged
    if merged.order == "ordered":
        raise ValueError(
            f"{described(call.source, call.name)} is ordered, but its categories differ between "
            "partitions; give them all one list with cat.set_categories()"
        )
    # The order of appearance would depend on where the partitions are cut.
    return merged._replace(order="sorted")


def _merge(calls: list[Call], *parts: _Seen | None) -> _Seen | None:
    total = None
    for part in parts:
        if total is None or part is None:
            total = total or part
            continue
        summaries, categories = [], []
        for k, call in enumerate(calls):
            own, other = total.categories[k], part.categories[k]
            same = own is None or other is None or own == other
            pair = total.summaries[k], part.summaries[k]
            summaries.append(_merge_variable(call, *pair, same_categories=same))
            categories.append(other if own is None else own)
        total = _Seen(total.weight + part.weight, summaries, categories)
    return total


def _tally(part: Inputs, encoding: Encoding) -> Tally:
    if not len(part.X):
        return {}
    rows = encode(encoding, Table(part.X))
    for variable, values in zip(encoding.variables, rows.values, strict=True):
        if isinstance(variable, NumberVariable) and isinstance(values, Numbers):
            low, high = variable.edges[[0, -1]]
            if ((values.values < low) | (values.values > high)).any():
                raise data_changed()
    return tally(rows, _weights(part))


def _add_tallies(*tallies: Tally) -> Tally:
    total: Tally = {}
    for own in tallies:
        total |= {key: total.get(key, 0.0) + weights for key, weights in own.items()}
    return total


def _encoded(part: Inputs, encoding: Encoding) -> Inputs:
    """The left side and the offsets come from the partition itself, and so keep to their rows."""
    table = Table(part.X)
    if not table.n_rows:
        return part
    y = read_response(*encoding.response, table) if encoding.response else part.y
    if encoding.n_columns:
        matrix = encode(encoding, table).matrix()
    else:
        matrix = as_matrix(np.zeros((table.n_rows, 1)))
    return Inputs(matrix, y, part.sample_weight, total_offset(encoding, table, part.offset))


def read_partitions(inputs: Inputs, options: TermOptions) -> tuple[Partitions, Encoding | None]:
    """Partitions whose X is a matrix. The encoding is None if X is one as it stands."""
    X = inputs.X
    if not is_table(X._meta):
        refuse_term_options(options, X)
    elif options.formula is not None or options.missing != "error" or Table(X._meta).has_labels():
        return _read_frame(inputs, options)
    if inputs.y is None:
        raise missing_y()
    return Partitions(inputs), None


def _read_frame(inputs: Inputs, options: TermOptions) -> tuple[Partitions, Encoding]:
    keys = Table(inputs.X._meta).keys
    formula = parse_formula(options.formula, keys)
    refuse_two_targets(formula, inputs.y)
    if inputs.y is None and formula.response is None:
        raise missing_y()
    calls = [*formula.variables, *formula.offsets, *filter(None, [formula.response])]
    used = list(dict.fromkeys(key for call in calls for key in columns_of(call.source)))
    # Dask then reads only these columns of a file.
    if 0 < len(used) < len(keys) == len(set(keys)):
        inputs = inputs._replace(X=inputs.X[used])
    partitions, variables = Partitions(inputs), formula.variables
    seen = partitions.combined(_see, (variables, options.missing), partial(_merge, variables))
    check_shape((int(seen is not None), len(keys)))
    check_total_weight(seen.weight)
    encoding = learn(formula, seen.summaries, keys, options)
    # A new level in a later round means that the data changed, whatever `unseen` says.
    strict = replace(encoding, unseen="error")
    encoding = weighed(encoding, partitions.combined(_tally, strict, _add_tallies))
    return partitions.prepared(_encoded, strict, max(encoding.n_columns, 1)), encoding
