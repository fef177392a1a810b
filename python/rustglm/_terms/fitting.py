"""Learns an encoding from a frame in memory, and applies it to the same rows."""

from typing import Any, NamedTuple

from .._input.frames import check_aligned
from .._input.matrices import Matrix, check_shape
from .._input.rows import Inputs
from .._input.survival import field, read_survival
from .._input.tables import Table, is_table
from .._input.targets import sample_weights
from .blocks import Encoded, total_offset
from .effects import Absorbed, FixedEffect, learn_effect
from .encoding import Encoding
from .formula import Formula, parse_formula
from .learning import TermOptions, check_model, learn, learn_variable
from .reading import read_call, read_response
from .summaries import summarise
from .survival import with_strata
from .variables import FactorVariable
from .weights import tally, weighed


class Design(NamedTuple):
    encoding: Encoding
    matrix: Matrix
    y: Any
    #: The formula's offsets plus the argument.
    offset: Any
    #: One for each of the encoding's fixed effects.
    absorbed: list[Absorbed]


def refuse_term_options(options: TermOptions, X: Any) -> None:
    """For an X that is not read as a frame."""
    for name in "formula", "missing", "unseen":
        if (value := getattr(options, name)) != TermOptions._field_defaults[name]:
            raise ValueError(
                f"{name}={value!r} needs X to be a pandas, polars or Arrow frame; "
                f"got {type(X).__name__}"
            )


def refuse_two_targets(formula: Formula, y: Any) -> None:
    if formula.response is not None and y is not None:
        raise ValueError(
            f"y is given twice: as an argument, and as {formula.response.text} on the left side "
            "of the formula. Drop one; scikit-learn's tools need the argument"
        )


def _learn_effects(
    formula: Formula, table: Table, missing: str
) -> list[tuple[FixedEffect, Absorbed]]:
    variables, coded = {}, {}
    for call in {call: None for term in formula.effects for call in term}:
        values = read_call(call, table, missing)
        variable = learn_variable(call, summarise(call, values, None))
        assert isinstance(variable, FactorVariable)
        variables[call], coded[call] = variable, variable.coded(values, "error")
    return [
        learn_effect([variables[call] for call in term], [coded[call] for call in term])
        for term in formula.effects
    ]


def learn_design(inputs: Inputs, options: TermOptions) -> Design | None:
    """None if X is a matrix of numbers as it stands."""
    X, y, weights, offset = inputs
    if not is_table(X):
        refuse_term_options(options, X)
        return None
    table = Table(X)
    if options.formula is None and options.missing == "error" and not table.has_labels():
        return None
    check_shape((table.n_rows, len(table.keys)))
    check_aligned(X, y=y, sample_weight=weights, offset=offset)
    formula = parse_formula(options.formula, table.keys)
    refuse_two_targets(formula, y)
    check_model(formula, options)
    if formula.response is not None:
        y = read_response(formula.response.source, formula.response.text, table)
    weights = None if weights is None else sample_weights(weights, table.n_rows)
    values = [read_call(call, table, options.missing) for call in formula.variables]
    summaries = [summarise(*each, weights) for each in zip(formula.variables, values, strict=True)]
    effects = _learn_effects(formula, table, options.missing)
    encoding = learn(formula, summaries, table.keys, options, [each[0] for each in effects])
    rows, offset = Encoded(encoding, values, table.n_rows), total_offset(encoding, table, offset)
    if encoding.strata:
        if field(read_survival(y, table.n_rows), "strata") is not None:
            raise ValueError("the strata are given twice: in y, and in the formula. Drop one")
        y = with_strata(y, encoding.strata, table)
    absorbed = [each[1] for each in effects]
    return Design(weighed(encoding, tally(rows, weights)), rows.matrix(), y, offset, absorbed)
