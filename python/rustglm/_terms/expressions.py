"""Arithmetic on columns. Python's parser reads it, and only what is listed here is evaluated.

An expression is kept as a tree of tuples, which is plain data: ``("column", key)``,
``("constant", value)``, or the name of an operation and then its operands.
"""

import ast
import operator
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from .._input.columns import Column, Labels, as_numbers
from .._input.frames import column_name
from .._input.tables import Table

Tree = tuple[Any, ...]

MOST_DEPTH = 100
MOST_CHARACTERS = 10_000
#: A string, or a name in backticks.
QUOTED = re.compile(r"""`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.S)

#: Each function, with the number of its arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "log": (np.log, 1),
    "log1p": (np.log1p, 1),
    "exp": (np.exp, 1),
    "sqrt": (np.sqrt, 1),
    "abs": (np.abs, 1),
    "minimum": (np.minimum, 2),
    "maximum": (np.maximum, 2),
    "clip": (np.clip, 3),
}
#: These learn from the data or change the model, so they cannot be part of an expression.
WHOLE_TERMS = ("C", "bs", "cr", "poly", "cut", "offset", "strata", "Surv")
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "FloorDiv": np.floor_divide,
    "Mod": np.mod,
    "Pow": operator.pow,
    "USub": np.negative,
    "UAdd": np.positive,
}
_TESTS: dict[str, Callable[..., Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "BitAnd": np.logical_and,
    "BitOr": np.logical_or,
}


class Code:
    """The syntax tree of one call in a formula."""

    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise ValueError(f"a call is longer than the limit of {MOST_CHARACTERS} characters")
        self._stem = "_q"
        while self._stem in text:
            self._stem += "q"
        self._quoted: dict[str, str] = {}
        # As in R, ^ is a power.
        source = re.sub(rf"{QUOTED.pattern}|\^|\s", self._replace, text, flags=re.S).strip()
        try:
            self.root = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, Warning) as error:
            reason = getattr(error, "msg", error)
            raise ValueError(f"{reason}; a column with an odd name needs backticks") from None
        except (RecursionError, MemoryError):
            raise _too_deep() from None
        level: list[ast.AST] = [self.root]
        for _ in range(MOST_DEPTH + 2):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise _too_deep()

    def _replace(self, match: re.Match[str]) -> str:
        found = match[0]
        if found[0] != "`":
            return "**" if found == "^" else " " if found.isspace() else found
        alias = f"{self._stem}{len(self._quoted)}_"
        self._quoted[alias] = found[1:-1]
        return f" {alias} "

    def text(self, node: ast.AST) -> str:
        """With the same spaces and quotes, however it was written."""

        def restore(match: re.Match[str]) -> str:
            name = self._quoted.get(match[0], match[0])
            return name if name.isidentifier() else f"`{name}`"

        return re.sub(rf"{self._stem}\d+_", restore, ast.unparse(node))

    def name(self, node: ast.AST) -> str | None:
        """A name may have dots, as in R."""
        if isinstance(node, ast.Name):
            return self._quoted.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self.name(node.value)) is not None:
            return f"{owner}.{node.attr}"
        return None

    def literal(self, node: ast.AST) -> Any:
        """A number, a string, a boolean, or a list of them."""
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.UnaryOp(op=ast.USub()) if type(v := self.literal(node.operand)) in (
                int,
                float,
            ):
                return -v
            case ast.List() | ast.Tuple():
                return tuple(map(self.literal, node.elts))
        if self.name(node) in ("inf", "np.inf"):
            return np.inf
        raise ValueError(f"{self.text(node)} must be a constant")

    def tree(self, node: ast.AST) -> Tree:
        if (name := self.name(node)) is not None:
            return ("constant", np.inf) if name == "np.inf" else ("column", name)
        match node:
            case ast.Constant(value=str() as value):
                return "constant", value
            case ast.Constant(value=int() | float() as value):
                return "constant", np.inf if value > 1e308 else float(value)
            case ast.UnaryOp() if (name := type(node.op).__name__) in _ARITHMETIC:
                return name, self.tree(node.operand)
            case ast.BinOp() if (name := type(node.op).__name__) in _ARITHMETIC | _TESTS:
                return name, self.tree(node.left), self.tree(node.right)
            case ast.Compare() if len(node.ops) <= 2:
                sides = [self.tree(side) for side in (node.left, *node.comparators)]
                tests = [(type(op).__name__, *sides[k : k + 2]) for k, op in enumerate(node.ops)]
                # The middle of a chain is evaluated twice, so it must not hold another chain.
                simple = len(tests) == 1 or not any(
                    isinstance(inner, ast.Compare) for inner in ast.walk(node.comparators[0])
                )
                if simple and all(test[0] in _TESTS for test in tests):
                    return tests[0] if len(tests) == 1 else ("BitAnd", *tests)
            case ast.Call():
                return self._call(node)
        raise ValueError(f"{self.text(node)} is not allowed in a formula")

    def _call(self, node: ast.Call) -> Tree:
        written = self.name(node.func) or self.text(node.func)
        name = written.removeprefix("np.")
        if written in WHOLE_TERMS:
            raise ValueError(f"{written}() cannot be part of an expression")
        if name not in FUNCTIONS and written != "I":
            known = ", ".join([*WHOLE_TERMS, "I", *FUNCTIONS])
            raise ValueError(f"{written!r} is not a known function; those are {known}")
        count = 1 if written == "I" else FUNCTIONS[name][1]
        if node.keywords or len(node.args) != count:
            raise ValueError(f"{written}() takes {count} argument{'s' * (count > 1)}, by position")
        operands = list(node.args)
        for place, limit in ((1, -np.inf), (2, np.inf)) if name == "clip" else ():
            if isinstance(given := operands[place], ast.Constant) and given.value is None:
                operands[place] = ast.Constant(limit)
        return self.tree(operands[0]) if written == "I" else (name, *map(self.tree, operands))


def _too_deep() -> ValueError:
    return ValueError(f"an expression is nested deeper than the limit of {MOST_DEPTH}")


def columns_of(tree: Tree) -> Iterator[Hashable]:
    if tree[0] == "column":
        yield tree[1]
    elif tree[0] != "constant":
        for operand in tree[1:]:
            yield from columns_of(operand)


def _is_text(tree: Tree) -> bool:
    return bool(tree[0] == "constant" and isinstance(tree[1], str))


def _numbers(tree: Tree, table: Table) -> Any:
    """In float64, so that integers do not wrap and booleans add up."""
    if _is_text(tree):
        raise ValueError(f"the text {tree[1]!r} can only be compared with a column, by == or !=")
    if tree[0] == "constant":
        return np.float64(tree[1])
    if tree[0] == "column":
        return np.asarray(as_numbers(table.column(tree[1]), column_name(tree[1])), np.float64)
    return np.asarray(_apply(tree, table), np.float64)


def _compare_text(name: str, key: Hashable, text: str, table: Table) -> Any:
    column = table.column(key)
    if not isinstance(column, Labels):
        if not np.isnan(column).all():
            raise ValueError(f"{column_name(key)} holds numbers, so it is never equal to {text!r}")
        return column
    results = [np.nan if value is None else _TESTS[name](value, text) for value in column.values]
    return np.array(results)[column.codes]


def _apply(tree: Tree, table: Table) -> Any:
    name, *operands = tree
    if name in ("Eq", "NotEq"):
        for column, text in operands, operands[::-1]:
            if column[0] == "column" and _is_text(text):
                return _compare_text(name, column[1], text[1], table)
    if not (name in FUNCTIONS or name in _ARITHMETIC or name in _TESTS):
        raise ValueError(f"{name!r} is not a known function")
    values = [_numbers(operand, table) for operand in operands]
    if name in _TESTS:
        result, unknown = _TESTS[name](*values), np.isnan(values[0]) | np.isnan(values[1])
        return np.where(unknown, np.nan, result) if unknown.any() else result
    function, count = FUNCTIONS.get(name) or (_ARITHMETIC[name], 1 if name[0] == "U" else 2)
    # NumPy would take one operand too many as the place for its result.
    if len(values) != count:
        raise ValueError(f"{name} takes {count} operands; got {len(values)}")
    return function(*values)


def evaluate(tree: Tree, table: Table) -> Column:
    """A missing value gives NaN, and so does an operation that has no result."""
    if tree[0] == "column":
        return table.column(tree[1])
    with np.errstate(all="ignore"):
        result = np.asarray(_numbers(tree, table) if tree[0] == "constant" else _apply(tree, table))
    return result if result.ndim else np.full(table.n_rows, result)
