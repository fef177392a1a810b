"""Penalty options, checked and put in the core's terms."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .._input.checks import (
    Floats,
    flag,
    non_negative,
    number,
    one_of,
    refuse_where,
    vector,
)
from .._input.frames import by_column, is_keyed
from .._input.targets import as_labels, refuse_missing_labels
from .._terms.variables import FactorVariable, NumberVariable
from ..penalties import _BY_NAME, TV, Binarsity, BlockPenalty, Group
from .named import by_term, is_pair
from .options import PenaltyOptions
from .problem import Problem
from .records import Blocks, Penalty

#: Each penalty's share of L1; the elastic net's is the default of `l1_ratio`.
L1_RATIOS = {"none": None, "l1": 1.0, "l2": 0.0, "elasticnet": 0.5}


def make_blocks(
    kind: BlockPenalty,
    columns: Any,
    lengths: Any,
    weights: Any = 1.0,
    mix: float = 0,
    outputs: int = 1,
) -> Blocks:
    columns, lengths = (np.asarray(part, np.uintp) for part in (columns, lengths))
    core = kind._core(int(lengths.max(initial=1)), mix, outputs)
    return Blocks(
        *core, columns, lengths, np.full(len(lengths), weights, float), kind.joins_classes
    )


def refuse_single_columns(lengths: NDArray[Any], names: Sequence[Any], option: str) -> None:
    """Under "binarsity" a group sums to 0, which would drop a lone column unseen."""
    if (single := lengths == 1).any():
        raise ValueError(
            f"{option} puts column {names[single.argmax()]!r} in a group of its own, where "
            "penalty='binarsity' would hold its coefficient at 0; give it a 0/1 column for each "
            "of its values, or drop it"
        )


def _column_keys(problem: Problem) -> Sequence[Hashable]:
    """Columns without names go by their numbers."""
    return problem.columns or range(problem.shape[1])


def _group_codes(groups: Any, keys: Sequence[Hashable]) -> NDArray[np.intp]:
    """A column that a dict or Series leaves out is a group of its own."""
    if not is_keyed(groups):
        return _label_codes(groups, len(keys))
    alone = object()
    labels = by_column(groups, "feature_groups", keys, alone)
    named = np.array([label is not alone for label in labels], bool)
    codes = np.empty(len(labels), np.intp)
    n_alone = int((~named).sum())
    given = _label_codes([label for label in labels if label is not alone], len(keys) - n_alone)
    codes[named], codes[~named] = given + n_alone, np.arange(n_alone)
    return codes


def _label_codes(labels: Any, n_features: int) -> NDArray[np.intp]:
    try:
        labels = as_labels(labels)
    except ValueError:
        labels = np.empty((0, 0))
    if labels.shape != (n_features,):
        raise ValueError(f"feature_groups must have one label for each of the {n_features} columns")
    refuse_missing_labels(labels, "feature_groups")
    try:
        return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        raise ValueError("feature_groups mixes label types, such as numbers and strings") from None


def _blocks(
    kind: BlockPenalty, labels: Any, factors: Floats | None, mix: float, problem: Problem
) -> Blocks:
    d, outputs = problem.shape[1], problem.outputs.in_a_group if kind.joins_classes else 1
    if "feature_groups" not in kind.options:
        return make_blocks(kind, np.arange(d), [d])
    if labels is None and outputs == 1:
        raise ValueError(f"penalty={kind.name!r} needs feature_groups, a label for each column")
    keys = _column_keys(problem)
    codes = np.arange(d) if labels is None else _group_codes(labels, keys)
    if isinstance(kind, Binarsity):
        refuse_single_columns(np.bincount(codes)[codes], keys, "feature_groups")
    weights = np.ones(codes.max() + 1)
    if factors is not None:
        weights[codes] = factors
        varies = weights[codes] != factors
        refuse_where(varies, factors, "penalty_factor", "must not vary in a group")
    # A group with a factor of 0 or infinity needs no block: its columns are free, or held at 0.
    kept, columns = (weights > 0) & (weights < np.inf), np.argsort(codes, kind="stable")
    columns = columns[kept[codes[columns]]]
    return make_blocks(kind, columns, np.bincount(codes)[kept], weights[kept], mix, outputs)


def _multitype(factors: Floats | None, problem: Problem) -> tuple[Blocks, ...]:
    """The blocks of Devriendt et al. (2021). The numbers, which are in none, get L1.

    Fusion sees only differences, so a fused term sums to 0 and the intercept takes its level.
    Without an intercept, the first such term keeps its own.
    """
    if (encoding := problem.encoding) is None:
        return ()
    found: dict[BlockPenalty, list[tuple[range, float]]] = {Group(): [], Binarsity(): [], TV(): []}
    has_level = encoding.intercept
    for term, layout in zip(encoding.terms, encoding.layouts, strict=True):
        first = encoding.variables[term.variables[0]]
        columns = range(layout.span.start, layout.span.stop)
        alone, kind = len(term.variables) == 1, cast(BlockPenalty, Group())
        if not columns or (alone and isinstance(first, NumberVariable) and not first.basis):
            continue
        # A missing value is no neighbour of the last level.
        if alone and isinstance(first, FactorVariable) and first.ordered:
            levels = columns[: len(columns) - (first.levels[-1] is None)]
            if len(levels) > 1:
                kind, columns = Binarsity() if has_level else TV(), levels
        own = np.ones(1) if factors is None else factors[columns]
        if (own != own[0]).any():
            raise ValueError(f"penalty_factor must not vary in the term {term.name!r}")
        if 0 < own[0] < np.inf:
            found[kind].append((columns, own[0]))
            has_level |= isinstance(kind, TV)
    outputs, blocks = problem.outputs.in_a_group, []
    for kind, terms in found.items():
        if terms:
            spans, weights = zip(*terms, strict=True)
            made = make_blocks(
                kind, np.concatenate(spans), list(map(len, spans)), weights, 0, outputs
            )
            blocks.append(made._replace(standardizes=isinstance(kind, Group)))
    return tuple(blocks)


def _pair(bounds: Any, name: str) -> Any:
    if not is_pair(bounds):
        raise ValueError(f"{name} must be a pair (lower, upper); got {bounds!r}")
    return bounds


def _side(side: Any, name: str, keys: Sequence[Hashable], default: float) -> Floats:
    side = by_column(side, name, keys, default)
    if isinstance(side, list):
        side = [default if limit is None else limit for limit in side]
    return vector(default if side is None else side, name, len(keys), infinite=True)


def _bounds(bounds: Any, keys: Sequence[Hashable]) -> tuple[Floats, Floats]:
    if is_keyed(bounds):
        entries = by_column(bounds, "bounds", keys, (None, None))
        pairs = [_pair(pair, "each entry of bounds") for pair in entries]
        bounds = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    lower = _side(_pair(bounds, "bounds")[0], "bounds[0]", keys, -np.inf)
    upper = _side(bounds[1], "bounds[1]", keys, np.inf)
    empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    refuse_where(empty, lower, "bounds[0]", "must leave a finite value up to bounds[1]")
    return lower, upper


def _kind(penalty: Any) -> tuple[str, BlockPenalty | None, tuple[str, ...]]:
    """The name, the object if it has blocks, and the options that it honours."""
    if not (isinstance(penalty, BlockPenalty) and hasattr(penalty, "name")):
        name = one_of(penalty, "penalty", [*L1_RATIOS, *_BY_NAME, "multitype", "firth"])
        if name == "firth":
            return name, None, ()
        if name == "multitype":
            return name, None, ("penalty_factor", "standardize")
        if name in L1_RATIOS:
            own = {"none": (), "elasticnet": ("penalty_factor", "l1_ratio")}
            return name, None, ("bounds", "standardize", *own.get(name, ("penalty_factor",)))
        penalty = _BY_NAME[name]
    return penalty.name, penalty, penalty.options


def make_penalty(options: PenaltyOptions, problem: Problem) -> Penalty:
    name, kind, honoured = _kind(options.penalty)
    if problem.encoding is not None:
        options = by_term(options, problem.encoding, honoured)
    keys, standardize = _column_keys(problem), flag(options.standardize, "standardize")
    given = options._asdict() | {"penalty": None, "standardize": standardize or None}
    for option, value in given.items():
        if value is not None and option not in honoured:
            fault = "has no effect" if name in L1_RATIOS else "cannot be honoured"
            default = False if option == "standardize" else None
            raise ValueError(f"{option} {fault} with penalty={name!r}; leave it as {default}")

    bounds = None if options.bounds is None else _bounds(options.bounds, keys)
    factors = None
    if options.penalty_factor is not None:
        factors = by_column(options.penalty_factor, "penalty_factor", keys, 1.0)
        factors = vector(factors, "penalty_factor", len(keys), infinite=True)
        non_negative(factors, "penalty_factor")
        if bounds is not None:
            clash = np.isinf(factors) & ((bounds[0] > 0) | (bounds[1] < 0))
            refuse_where(clash, factors, "penalty_factor", "must be finite where bounds exclude 0")
    if name == "multitype":
        return Penalty(1.0, factors, None, standardize, _multitype(factors, problem), 1.0)
    ratio = L1_RATIOS.get("elasticnet" if "l1_ratio" in honoured else name)
    ratio = ratio if options.l1_ratio is None else number(options.l1_ratio, "l1_ratio", 1)
    if kind is None:
        return Penalty(ratio, factors, bounds, standardize, mix=ratio or 0.0)
    blocks = _blocks(kind, options.feature_groups, factors, ratio or 0.0, problem)
    return Penalty(None, factors, None, standardize, (blocks,), ratio or 0.0)
