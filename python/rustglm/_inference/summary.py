"""The table of a fitted model."""

import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Floats, flag, fraction
from . import distributions
from .levels import Level
from .record import (
    ALIASED,
    AT_BOUND,
    NO_VARIANCE,
    SEPARATED,
    MissingStatistic,
    Statistics,
    UnchosenWeights,
)
from .tables import Table, cell, paragraph

#: A printed table ends after this many coefficients.
_MOST_SHOWN = 200
#: A term whose covariance has an eigenvalue below this share of its largest has no test.
_SINGULAR = 1e-10
_MEANINGS = {
    ALIASED: "other columns can stand in for it, so the estimate is one of many that fit alike",
    SEPARATED: "it has no finite estimate, and the fit stopped on the way to its limit",
    AT_BOUND: "it is held there, and the other errors take that value as known",
    NO_VARIANCE: "the residuals or clusters give it no positive variance",
}


class Estimates(NamedTuple):
    """What a summary shows of any fit."""

    title: str
    names: Sequence[str]
    terms: Sequence[str]
    #: With a row for each of several targets, or of more than two classes.
    coef: Floats
    #: None if none was fitted.
    intercept: Floats | None
    classes: Sequence[Any] = ()
    #: It is called only for the rating table.
    levels: Callable[[], list[Level]] = list
    #: Lines for the heading.
    facts: Sequence[str] = ()
    #: What an exponentiated estimate is, if the printed table should always have those.
    ratio: str | None = None


def _wald_square(root: Floats, signs: Floats, estimates: Floats) -> float:
    """b' V^-1 b for V = R' diag(signs) R, without squaring R's condition."""
    scales = np.linalg.norm(root, axis=0)
    vectors, values, rotation = np.linalg.svd(root / scales, full_matrices=False)
    inner = (vectors.T * signs) @ vectors
    whitened = rotation @ (estimates / scales) / values
    return float(whitened @ np.linalg.solve(inner, whitened))


def _facts(statistics: Statistics) -> list[str]:
    def known(label: str, value: Callable[[], float]) -> list[str]:
        with suppress(MissingStatistic):
            return [f"{label} {value():.7g}"]
        return []

    sizes = [f"{statistics.n_rows:,} rows", f"{statistics.rank:,} parameters"]
    if statistics.total_weight != statistics.n_rows:
        sizes.insert(1, f"total weight {statistics.total_weight:.7g}")
    sizes.append(f"{statistics.kind} covariance")
    if statistics.clusters:
        sizes.append(f"{' and '.join(f'{count:,}' for count in statistics.clusters)} clusters")
    fit = statistics.fit_facts()
    if statistics.estimates_dispersion:
        fit += known("dispersion", statistics.dispersion)
    fit += known("AIC", statistics.aic) + known("BIC", statistics.bic)
    return [", ".join(sizes), ", ".join(fit)]


class Summary:
    """A model's estimates, with their errors and tests if it has them. It prints as text and HTML.

    Attributes
    ----------
    coefficients, terms, levels : pandas.DataFrame
    marks : dict
        The names of the coefficients that have no error, each with its reason.
    """

    def __init__(
        self, estimates: Estimates, statistics: Statistics | str, level: float, exponentiate: bool
    ) -> None:
        self.level, self.exponentiate = fraction(level, "level"), flag(exponentiate, "exponentiate")
        self._estimates, self._statistics = estimates, statistics
        names, values = list(estimates.names), np.atleast_2d(estimates.coef)
        #: Where the table starts among the coefficients of `Statistics`.
        self._first = int(estimates.intercept is None)
        if estimates.intercept is not None:
            names, values = ["Intercept", *names], np.column_stack([estimates.intercept, values])
        if len(values) > 1:
            names = [f"{label}: {name}" for label in estimates.classes for name in names]
        self._names, self._values = names, values.ravel().copy()
        self._columns, self._marks = {"estimate": self._values}, dict[int, str]()
        self._heading = [estimates.title, *estimates.facts]
        if isinstance(statistics, Statistics):
            self._heading += _facts(statistics)
            try:
                self._add_tests(statistics)
            except UnchosenWeights:
                raise
            except MissingStatistic as error:
                self._statistics = str(error)
                self._marks = {j - self._first: mark for j, mark in statistics.marks.items()}
        self.marks = {names[j]: mark for j, mark in sorted(self._marks.items())}
        if exponentiate:
            with np.errstate(over="ignore", under="ignore"):
                for name in self._columns.keys() & {"estimate", "conf_low", "conf_high"}:
                    self._columns[name] = np.exp(self._columns[name])

    def _add_tests(self, statistics: Statistics) -> None:
        (errors, marks), df = statistics.errors(), statistics.test_df()
        errors, values = errors[self._first :], self._values
        width = distributions.quantile(self.level, df) * errors
        self._marks = {j - self._first: mark for j, mark in marks.items()}
        self._columns |= {
            "std_error": errors,
            "statistic": values / errors,
            "p_value": distributions.two_sided(values / errors, df),
            "conf_low": values - width,
            "conf_high": values + width,
        }
        tests = "z tests" if df == np.inf else f"t tests on {df:.10g} degrees of freedom"
        self._heading.append(f"{tests}, {100 * self.level:.10g}% intervals")

    @cached_property
    def coefficients(self) -> Any:
        """A row for each coefficient. A column `note` joins them if some are marked."""
        import pandas

        frame = pandas.DataFrame(self._columns, index=self._names)
        if self._marks:
            frame["note"] = [self._marks.get(j, "") for j in range(len(frame))]
        return frame

    @cached_property
    def terms(self) -> Any:
        """A Wald test that each term's unmarked coefficients are all 0: chi-squared, or F."""
        import pandas

        if isinstance(statistics := self._statistics, str):
            raise MissingStatistic(f"There are no tests of terms: {statistics}")
        (root, signs), df = statistics.root(), statistics.test_df()
        members: dict[str, list[int]] = {}
        for j, term in enumerate(self._estimates.terms, 1 - self._first):
            members.setdefault(term, []).extend([] if j in self._marks else [j])
        rows = []
        for own in members.values():
            places, square = np.array(own, int) + self._first, np.nan
            if own and statistics.spans(places, _SINGULAR):
                square = _wald_square(root[:, places], signs, self._values[own])
            rows.append((len(own), *distributions.joint_test(square, max(len(own), 1), df)))
        return pandas.DataFrame(rows, index=list(members), columns=["df", "statistic", "p_value"])

    @cached_property
    def levels(self) -> Any:
        """A rating table: each level of each factor, with its weight and effect."""
        import pandas

        levels, base = self._estimates.levels(), float(self.exponentiate)
        if len(np.atleast_2d(self._estimates.coef)) > 1:
            raise MissingStatistic(
                "With several classes or targets a level has no one effect; use coef_"
            )
        places = [None if own.column is None else own.column + 1 - self._first for own in levels]
        table: dict[str, list[Any]] = {"weight": [own.weight for own in levels]}
        for name, values in self._columns.items():
            if name not in ("statistic", "p_value"):
                label, default = ("effect", base) if name == "estimate" else (name, np.nan)
                table[label] = [default if j is None else values[j] for j in places]
        table["note"] = ["base" if j is None else self._marks.get(j, "") for j in places]
        keys = [[own.term for own in levels], [own.level for own in levels]]
        return pandas.DataFrame(table, pandas.MultiIndex.from_arrays(keys, names=["term", "level"]))

    def _shown(self) -> Sequence[int]:
        """Of many, the coefficients that are not 0 come first."""
        if len(self._values) <= _MOST_SHOWN:
            return range(len(self._values))
        return sorted(np.argsort(self._values == 0, kind="stable")[:_MOST_SHOWN].tolist())

    def _table(self) -> Table:
        columns = self._columns
        if (ratio := self._estimates.ratio) and not self.exponentiate:
            with np.errstate(over="ignore", under="ignore"):
                columns = {"estimate": self._values, ratio: np.exp(self._values)} | columns
        header = ["", *columns] + [""] * bool(self._marks)
        rows = [
            [self._names[j], *(cell(values[j], name) for name, values in columns.items())]
            + [self._marks.get(j, "")] * bool(self._marks)
            for j in self._shown()
        ]
        return Table(header, rows)

    def _notes(self) -> list[str]:
        notes = [f"{key}: {why}." for key, why in _MEANINGS.items() if key in self._marks.values()]
        if (hidden := len(self._values) - _MOST_SHOWN) > 0:
            notes.insert(0, f"{hidden:,} more are in .coefficients.")
        if self.exponentiate:
            are = f" are {ratio}s" if (ratio := self._estimates.ratio) else " are exponentiated"
            rest = f" and intervals{are}; errors are on the scale of the link."
            notes.append("Estimates" + (rest if len(self._columns) > 1 else f"{are}."))
        if isinstance(self._statistics, str):
            notes.append(f"Estimates alone: {self._statistics}.")
        return notes

    def __repr__(self) -> str:
        notes = "\n".join(textwrap.fill(note, 100) for note in self._notes())
        return "\n\n".join(filter(None, ["\n".join(self._heading), self._table().text(), notes]))

    def _repr_html_(self) -> str:
        parts = paragraph(self._heading), self._table().html(), paragraph(self._notes())
        return f"<div>{''.join(parts)}</div>"
