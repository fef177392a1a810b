"""A formula's terms, in R's order (Wilkinson and Rogers 1973).

formulaic gives the syntax tree. It is expanded here, where the work has a limit.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from .calls import MOST_COMPUTED, Call, column_call, parse_call
from .expressions import MOST_DEPTH, QUOTED, columns_of

MOST_CHARACTERS = 200_000
MOST_TOKENS = 20_000
#: Beyond one for each column of the frame.
MOST_TERMS = 10_000
MOST_IN_A_TERM = 20
MOST_EFFECTS = 20
#: The terms that an expansion may form on its way, counting repeats.
_MOST_STEPS = 1_000_000
#: Each could make the search for strings read the rest of the formula again.
_MOST_ESCAPES = 100

#: An ordered set of terms, each a set of places in the list of variables.
_Terms = dict[frozenset[int], None]


class Formula(NamedTuple):
    variables: list[Call]
    #: Each term's places in `variables`. Main effects come first, then pairs, and so on.
    terms: list[tuple[int, ...]]
    response: Call | None = None
    offsets: tuple[Call, ...] = ()
    intercept: bool = True
    #: The terms after the bar.
    effects: tuple[tuple[Call, ...], ...] = ()
    strata: tuple[Call, ...] = ()

    @property
    def has_times(self) -> bool:
        return self.response is not None and self.response.function == "Surv"


def _fault(formula: str, place: int | None, reason: object) -> ValueError:
    """Shows the formula around the place, with a mark under it."""
    place = len(formula) if place is None else place
    start = max(place - 60, 0)
    shown = re.sub(r"\s", " ", formula[start : place + 40])
    return ValueError(
        f"formula, at character {place + 1}: {reason}\n    {shown}\n    {' ' * (place - start)}^"
    )


@lru_cache(maxsize=16)
def _syntax_tree(formula: str) -> Any:
    from formulaic.errors import FormulaParsingError
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.algos import tokenize, tokens_to_ast

    if len(formula) > MOST_CHARACTERS:
        raise ValueError(f"formula is longer than the limit of {MOST_CHARACTERS} characters")
    if formula.count("\\") > _MOST_ESCAPES:
        raise ValueError(f"formula has more than the limit of {_MOST_ESCAPES} backslashes")
    # The tokeniser would count the brackets inside a string, such as the level '(0,5]'.
    masked = QUOTED.sub(lambda m: m[0][0] + "x" * (len(m[0]) - 2) + m[0][0], formula)
    try:
        tokens, opened = list(tokenize(masked)), []
        if len(tokens) > MOST_TOKENS:
            raise ValueError(f"formula has more than the limit of {MOST_TOKENS} names and signs")
        for token in tokens:
            if token.token == ".":
                token.kind = token.Kind.OPERATOR
            if token.kind is token.Kind.OPERATOR and len(token.token) > 8:
                raise _fault(formula, token.source_start, "a run of signs is past the limit of 8")
            if token.token in ("(", "["):
                opened.append(token.token)
            elif (
                token.token in (")", "]") and opened and opened.pop() + token.token in ("(]", "[)")
            ):
                raise _fault(formula, token.source_start, "the brackets do not match")
            if opened and token.token == "|":
                reason = "random effects are not supported; fixed effects follow a last, bare |"
                raise _fault(formula, token.source_start, reason)
            if len(opened) > MOST_DEPTH:
                reason = f"brackets are nested deeper than the limit of {MOST_DEPTH}"
                raise _fault(formula, token.source_start, reason)
        return tokens_to_ast(tokens, DefaultOperatorResolver())
    except FormulaParsingError as error:
        reason, _, marked = str(error).partition("\n\n")
        place = marked.find("\u29db")
        raise _fault(formula, None if place < 0 else place, reason[:200]) from None


def _symbol(node: Any) -> str | None:
    """None for a name, a call or a constant."""
    return str(node.operator.symbol) if hasattr(node, "operator") else None


class _Expansion:
    def __init__(self, formula: str, keys: Sequence[Hashable]) -> None:
        self._formula, self._keys, self._known = formula, keys, set(keys)
        self._places: dict[Call, int] = {}
        self._steps = 0
        self.variables: list[Call] = []
        self.response: Call | None = None
        self.intercept = True
        self.absorbed: list[Call] = []

    def fault(self, node: Any, reason: object) -> ValueError:
        """Points at the first name in the node."""
        while _symbol(node) and node.args:
            node = node.args[0]
        place = self._formula.find(".") if _symbol(node) else node.source_start
        return _fault(self._formula, place, reason)

    def call(self, token: Any) -> Call:
        text = self._formula[token.source_start : token.source_end + 1]
        try:
            if token.kind is token.Kind.NAME:
                call = column_call(text.removeprefix("`"))
            elif token.kind is token.Kind.PYTHON:
                call = parse_call(f"I({text[1:]})" if text[0] == "{" else text)
            else:
                raise ValueError(f"the constant {text} is not a term; arithmetic goes inside I()")
            for key in columns_of(call.source):
                if key not in self._known:
                    near = get_close_matches(str(key)[:100], list(map(str, self._keys[:1000])), 1)
                    hint = f"; did you mean {near[0]!r}?" if near and near != [key] else ""
                    raise ValueError(f"X has no column {key!r}{hint}")
        except ValueError as error:
            raise self.fault(token, error) from None
        return call

    def _single(self, call: Call) -> frozenset[int]:
        if call not in self._places:
            self._places[call] = len(self.variables)
            self.variables.append(call)
        return frozenset([self._places[call]])

    def _spend(self, steps: int, terms: int, node: Any) -> None:
        self._steps += steps
        if terms > MOST_TERMS + len(self._keys) or self._steps > _MOST_STEPS + 8 * len(self._keys):
            raise self.fault(node, f"it expands past the limit of {MOST_TERMS} terms")

    def _products(self, left: Iterable[frozenset[int]], right: _Terms, node: Any) -> _Terms:
        found: _Terms = {}
        for first in left:
            own = dict.fromkeys(first | second for second in right)
            found |= own
            self._spend(len(right), len(found), node)
            if max(map(len, own), default=0) > MOST_IN_A_TERM:
                raise self.fault(node, f"a term is past the limit of {MOST_IN_A_TERM} variables")
        return found

    def _power(self, terms: _Terms, token: Any) -> _Terms:
        digits = "" if _symbol(token) else token.token
        if not re.fullmatch("[1-9][0-9]{0,17}", digits):
            raise self.fault(token, "a power of terms must be a positive integer")
        found = terms
        for _ in range(int(digits) - 1):
            before, found = found, self._products(terms, found, token)
            if len(found) == len(before):
                break
        return found

    def _leaf(self, node: Any, adds: bool, depth: int) -> _Terms:
        if _symbol(node) == ".":
            calls = [*self.absorbed, *filter(None, [self.response])]
            used = {key for call in calls for key in columns_of(call.source)}
            self._spend(len(self._keys), 0, node)
            return {self._single(column_call(key)): None for key in self._keys if key not in used}
        if symbol := _symbol(node):
            terms = self.terms(node.args[0], adds == (symbol != "-"), depth + 1)
            return {} if symbol == "-" else terms
        if node.kind is node.Kind.VALUE and node.token in ("0", "1"):
            self.intercept = adds == (node.token == "1")
            return {frozenset(): None}
        return {self._single(self.call(node)): None}

    def terms(self, node: Any, adds: bool = True, depth: int = 0) -> _Terms:
        """`adds` is False in what is subtracted."""
        if depth > 3 * MOST_DEPTH:
            raise self.fault(node, f"it is nested deeper than the limit of {MOST_DEPTH}")
        # A long sum is a deep tree, whose left edge is walked without recursion.
        steps = []
        while _symbol(node) and len(node.args) == 2:
            steps.append((_symbol(node), node.args[1]))
            node = node.args[0]
        found = self._leaf(node, adds, depth)
        for symbol, operand in reversed(steps):
            if symbol == "|":
                raise self.fault(operand, "a formula has at most one |, on its right side")
            if symbol == "~":
                raise self.fault(operand, "a formula has at most one ~")
            if symbol in ("**", "^"):
                found = self._power(found, operand)
                continue
            right = self.terms(operand, adds == (symbol != "-"), depth + 1)
            if symbol == "-":
                for term in right:
                    found.pop(term, None)
            elif symbol == "+":
                found |= right
            elif symbol == ":":
                found = self._products(found, right, operand)
            elif symbol == "*":
                found = found | right | self._products(found, right, operand)
            elif symbol == "/":
                found |= self._products([frozenset().union(*found)], right, operand)
            else:
                found = self._products([frozenset().union(*right)], found, operand)
            self._spend(len(right), len(found), operand)
        return found


def parse_formula(formula: str | None, keys: Sequence[Hashable]) -> Formula:
    """For a frame with these columns. With no formula, each of them is a term."""
    if formula is None:
        return Formula([column_call(key) for key in keys], [(j,) for j in range(len(keys))])
    node, expansion = _syntax_tree(formula), _Expansion(formula, keys)
    if node is None:
        raise ValueError("formula is empty; leave it as None to make each column a term")
    if _symbol(node) == "~":
        *left, node = node.args
        if left and (
            _symbol(left[0]) or (response := expansion.call(left[0])).function not in ("", "Surv")
        ):
            raise expansion.fault(left[0], "the left side must be one column or expression")
        expansion.response = response if left else None
    effects: tuple[tuple[Call, ...], ...] = ()
    if _symbol(node) == "|":
        node, after = node.args
        effects = _effects(_Expansion(formula, keys), after)
        expansion.absorbed = [term[0] for term in effects if len(term) == 1]
    found = sorted((sorted(term) for term in expansion.terms(node) if term), key=len)
    if stratifying := [call for call in expansion.variables if call.function == "strata"]:
        # A dot leaves out the columns of the strata, wherever those stand.
        expansion.absorbed += stratifying
        found = sorted((sorted(term) for term in expansion.terms(node) if term), key=len)
    calls, terms, offsets, strata = expansion.variables, [], [], []
    for term in found:
        functions = [calls[place].function for place in term]
        if "Surv" in functions:
            raise _fault(formula, formula.rfind("Surv"), "Surv() belongs on the left side of ~")
        if "strata" in functions:
            if len(term) > 1:
                reason = "strata() cannot be in an interaction; write x:C(g) + strata(g)"
                raise _fault(formula, formula.find("strata"), reason)
            strata.append(calls[term[0]])
        elif "offset" not in functions:
            # As in R, y is no term of its own model.
            if [calls[place] for place in term] != [expansion.response]:
                terms.append(term)
        elif len(term) > 1:
            raise _fault(formula, formula.find("offset"), "an offset cannot be in an interaction")
        else:
            offsets.append(calls[term[0]])
    bases = [[calls[p].size for p in term if calls[p].function != "cut"] for term in terms]
    if sum(prod(filter(None, sizes)) for sizes in bases if any(sizes)) > MOST_COMPUTED:
        raise ValueError(f"formula expands past the limit of {MOST_COMPUTED:,} columns of splines")
    used = {old: new for new, old in enumerate(sorted({p for term in terms for p in term}))}
    return Formula(
        _distinctly_named([calls[place] for place in used]),
        [tuple(used[place] for place in term) for term in terms],
        expansion.response,
        tuple(offsets),
        expansion.intercept,
        effects,
        tuple(strata),
    )


def _effects(expansion: _Expansion, node: Any) -> tuple[tuple[Call, ...], ...]:
    """Whatever its type, each variable after the bar is a factor."""
    terms = [sorted(term) for term in expansion.terms(node) if term]
    calls = [each._replace(function=each.function or "C") for each in expansion.variables]
    if not 0 < len(terms) <= MOST_EFFECTS or any(c.function not in ("C", "cut") for c in calls):
        reason = f"after | come 1 to {MOST_EFFECTS} factors, or combinations such as a:b"
        raise expansion.fault(node, reason)
    return tuple(tuple(calls[place] for place in term) for term in terms)


def _distinctly_named(calls: list[Call]) -> list[Call]:
    """Beside ``x``, ``C(x)`` keeps its whole name."""
    counts: dict[str, int] = {}
    for call in calls:
        counts[call.name] = counts.get(call.name, 0) + 1
    return [call._replace(name=call.text) if counts[call.name] > 1 else call for call in calls]
