"""An encoding from the summaries of a formula's variables. No rows are read here."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import naming
from .._input.columns import Labels
from .bases import bs_knots, cr_knots, poly_recurrence, quantiles
from .calls import Call
from .effects import FixedEffect
from .encoding import Encoding, ModelTerm
from .formula import Formula
from .reading import Numbers, described
from .summaries import LevelSummary, NumberSummary, Summary, summarise_levels, totals
from .variables import FactorVariable, NumberVariable, Variable, binned

#: The ranges of a number whose weights are kept.
N_RANGES = 20


class TermOptions(NamedTuple):
    """The options that say how a frame becomes X."""

    formula: str | None = None
    missing: str = "error"
    unseen: str = "error"
    fit_intercept: bool = True
    penalised: bool = False
    #: The keys to which `penalty_factor` gives 0.
    free: tuple[Hashable, ...] = ()
    #: Whether the model is Cox's.
    survival: bool = False


def spellings(variables: Sequence[Variable]) -> set[Hashable]:
    """The keys that name the term of these variables, each after `squeezed`."""
    found: set[Hashable] = set()
    ways: list[Callable[[Variable], str]] = [lambda each: each.name, lambda each: each.text]
    for way in ways:
        for order in variables, variables[::-1]:
            found.add(squeezed(":".join(map(way, order))))
    if len(variables) == 1 and variables[0].source[0] == "column":
        key = variables[0].source[1]
        found |= {key} if str(key) == variables[0].name else set()
    return found


def squeezed(key: Hashable) -> Hashable:
    """The spaces and the kind of quotes in a call do not matter."""
    if isinstance(key, str) and "(" in key:
        return re.sub(r"\s", "", key).replace('"', "'")
    return key


def _base(call: Call, levels: list[Any], weights: Any) -> int:
    if call.base is None:
        return 0
    if call.base in levels:
        return levels.index(call.base)
    if call.base == "largest":
        return int(weights.argmax())
    # A level that a formula cannot spell, such as an interval, goes by its name.
    if call.base in (names := [str(level) for level in levels]):
        return names.index(call.base)
    shown = ", ".join(map(repr, levels[:10])) + ", ..." * (len(levels) > 10)
    name = described(call.source, call.name)
    raise ValueError(f"base={call.base!r} is not a level of {name}, which has {shown}")


def _factor(call: Call, summary: LevelSummary, edges: Any = None) -> FactorVariable:
    known = summary.levels
    used = np.flatnonzero(summary.counts).tolist()
    kept = [place for place in used if known[place] is not None]
    if summary.order == "sorted":
        try:
            kept.sort(key=known.__getitem__)
        except TypeError:
            raise ValueError(f"{described(call.source, call.name)} mixes types of labels") from None
    levels, weights = [known[place] for place in kept], summary.weights[kept]
    if len(set(levels)) < len(levels):
        # An Arrow dictionary may list a value twice.
        places = {level: place for place, level in enumerate(dict.fromkeys(levels))}
        codes = np.array([places[level] for level in levels])
        levels, weights = list(places), totals(codes, weights, len(places))
    if len(kept) < len(used):
        missing = [place for place in used if known[place] is None]
        levels, weights = [*levels, None], np.append(weights, summary.weights[missing].sum())
    base, ordered = _base(call, levels, weights), summary.order == "ordered"
    return FactorVariable(call.name, call.text, call.source, levels, weights, base, ordered, edges)


def _quantile_factor(call: Call, summary: NumberSummary, values: Any) -> FactorVariable:
    """Its weights are counts of rows, until `weigh` replaces them."""
    inner = values
    if len(values):
        inner = np.unique(quantiles(np.sort(values), call.size, summary.counts)[1:-1])
    edges = np.r_[-np.inf, inner[inner < summary.high], np.inf]
    labels: Labels = binned(Numbers(values), edges)
    levels, _, counts, order = summarise_levels(labels, summary.counts)
    if summary.missing_weight is not None:
        levels, counts = [*levels, None], np.append(counts, 1.0)
    return _factor(call, LevelSummary(levels, counts, counts, order), edges)


def learn_variable(call: Call, summary: Summary) -> Variable:
    if isinstance(summary, LevelSummary):
        return _factor(call, summary, np.array(call.edges) if call.edges else None)
    parameters, values = None, summary.values
    if values is not None:
        if call.function == "cut":
            return _quantile_factor(call, summary, values)
        with naming(call.name), np.errstate(all="ignore"):
            if call.function == "bs":
                parameters = bs_knots(values, call.size, call.degree, summary.counts)
            elif call.function == "cr":
                parameters = cr_knots(values, call.size)
            else:
                parameters = poly_recurrence(values, call.size, summary.counts)
            if not np.isfinite(np.ptp(parameters)):
                raise ValueError("its values are too large or too small; rescale them")
    low, high = (summary.low, summary.high) if summary.low <= summary.high else (0.0, 0.0)
    shares = np.linspace(0, 1, N_RANGES + 1)
    return NumberVariable(
        call.name,
        call.text,
        call.source,
        summary.mean,
        np.maximum.accumulate(np.clip(low * (1 - shares) + high * shares, low, high)),
        np.zeros(N_RANGES),
        summary.missing_weight,
        call.function,
        parameters,
        call.degree,
    )


def _terms(
    formula: Formula,
    variables: list[Variable],
    options: TermOptions,
    intercept: bool,
    effects: Sequence[FixedEffect],
) -> list[ModelTerm]:
    """R's rule (Chambers and Hastie 1992, 2.4.1): a factor drops its base level if the rest of
    its term is empty or lies within an earlier term. Without an intercept, the first keeps it.

    Fixed effects count as earlier terms, and as an intercept.
    """
    terms, free, has_level = [], set(map(squeezed, options.free)), intercept or bool(effects)
    earlier: dict[int, list[set[int]]] = {}
    factors = {v.name: k for k, v in enumerate(variables) if isinstance(v, FactorVariable)}
    for effect in effects:
        shared = {factors[each.name] for each in effect.variables if each.name in factors}
        for place in shared:
            earlier.setdefault(place, []).append(shared)
    for places in formula.terms:
        own = [variables[place] for place in places]
        penalised = options.penalised and not (free and free & spellings(own))
        drops = []
        for place, variable in zip(places, own, strict=True):
            rest = set(places) - {place}
            drop = (
                isinstance(variable, FactorVariable)
                and not penalised
                and (not rest or any(rest <= term for term in earlier.get(min(rest), [])))
            )
            drops.append(drop and has_level)
            has_level |= drop
        for place in places:
            earlier.setdefault(place, []).append(set(places))
        terms.append(ModelTerm(":".join(each.name for each in own), places, tuple(drops)))
    return terms


def check_model(formula: Formula, options: TermOptions) -> None:
    """Refuses the parts of a formula that are for another kind of model."""
    if not options.survival and (formula.has_times or formula.strata):
        raise ValueError(
            "Surv() and strata() in a formula are for CoxRegressor, CoxRegressorCV and "
            "glm_path(loss='cox')"
        )
    if options.survival and formula.effects:
        raise ValueError("a Cox model takes no fixed effects after |; use strata() for them")
    if options.survival and formula.response is not None and not formula.has_times:
        raise ValueError(
            "the left side of a Cox model's formula must be Surv(time, event) or "
            f"Surv(entry, time, event); got {formula.response.text}"
        )


def learn(
    formula: Formula,
    summaries: Sequence[Summary],
    keys: list[Hashable],
    options: TermOptions,
    effects: Sequence[FixedEffect] = (),
) -> Encoding:
    """The weights of ranges and of cells are left for `weights.weighed`."""
    check_model(formula, options)
    if len(effects) < len(formula.effects):
        raise ValueError("fixed effects after | need a frame in memory; call compute() first")
    variables = list(map(learn_variable, formula.variables, summaries))
    # As in R, a baseline hazard stands for the intercept even after "- 1".
    intercept = options.survival or (formula.intercept and options.fit_intercept)
    response = formula.response
    return Encoding(
        variables,
        _terms(formula, variables, options, intercept, effects),
        keys,
        options.formula is not None,
        None if response is None else (response.source, response.text),
        [(call.source, call.text) for call in formula.offsets],
        intercept,
        options.missing,
        options.unseen,
        list(effects),
        [(source, call.text) for call in formula.strata for source in call.source[1:]],
    )
