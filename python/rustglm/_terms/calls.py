"""One variable of a formula: a column, an expression, or a call such as ``bs(x, df=5)``."""

import ast
from collections.abc import Hashable
from itertools import pairwise
from typing import Any, NamedTuple

from .._input.checks import count
from .expressions import Code, Tree

MOST_DF = 1000
MOST_DEGREE = {"bs": 10, "poly": 20}
#: The columns of numbers that splines and products add, each of which is held in memory.
MOST_COMPUTED = 20_000

#: The parameters of each function, and how many of them must be given.
_SIGNATURES = {
    "C": (("x", "base"), 1),
    "bs": (("x", "df", "degree"), 1),
    "cr": (("x", "df"), 2),
    "poly": (("x", "degree"), 1),
    "cut": (("x", "bins"), 2),
    "offset": (("x",), 1),
}
#: These take columns or expressions by position: how many, and the form to show in an error.
_LISTS = {
    "Surv": (range(2, 4), "Surv(time, event) or Surv(entry, time, event)"),
    "strata": (range(1, 21), "strata(x), or strata(x, z) for the combinations of up to 20"),
}
_OTHER_NAMES = {"edges": "bins", "breaks": "bins"}


class Call(NamedTuple):
    #: As the formula has it.
    text: str
    #: In the names of coefficients, where ``C(x, base=1)`` is ``x``.
    name: str
    source: Tree
    #: A key of `_SIGNATURES` or `_LISTS`; or "" for a column or an expression, which is what its
    #: values are. The source of a list is its function, and then the tree of each argument.
    function: str = ""
    #: The columns of a spline or polynomial, or the number of quantile bins.
    size: int = 0
    degree: int = 0
    edges: tuple[float, ...] = ()
    #: None for the first level.
    base: Any = None


def column_call(key: Hashable) -> Call:
    return Call(str(key), str(key), ("column", key))


def _arguments(function: str, node: ast.Call) -> dict[str, ast.expr]:
    names, needed = _SIGNATURES[function]
    found = dict(zip(names, node.args, strict=False))
    found |= {
        _OTHER_NAMES.get(each.arg or "", each.arg or ""): each.value for each in node.keywords
    }
    all_used = len(found) == len(node.args) + len(node.keywords)
    if not (all_used and set(names[:needed]) <= found.keys() <= set(names)):
        raise ValueError(f"the arguments must be {function}({', '.join(names)})")
    return found


def _edges(edges: tuple[Any, ...]) -> tuple[float, ...]:
    numbers = all(type(e) is float or (type(e) is int and abs(e) < 1e308) for e in edges)
    if not (numbers and len(edges) >= 2 and all(a < b for a, b in pairwise(map(float, edges)))):
        raise ValueError("the edges of cut() must be two or more numbers, in rising order")
    return tuple(map(float, edges))


def _call(code: Code, node: ast.expr) -> Call:
    text = code.text(node)
    if isinstance(node, ast.Call) and (function := code.name(node.func)) in _LISTS:
        counts, form = _LISTS[function]
        if node.keywords or len(node.args) not in counts:
            raise ValueError(f"the arguments must be {form}")
        return Call(text, text, (function, *map(code.tree, node.args)), function)
    if not (isinstance(node, ast.Call) and (function := code.name(node.func)) in _SIGNATURES):
        source = code.tree(node)
        return Call(text, code.name(node) or text, source)
    arguments = _arguments(function, node)
    x = arguments.pop("x")
    options = {name: code.literal(value) for name, value in arguments.items()}
    if function == "C":
        inner = _call(code, x)
        if inner.function not in ("", "cut"):
            raise ValueError(f"C() cannot take {inner.function}()")
        return inner._replace(text=text, function=inner.function or "C", base=options.get("base"))
    call = Call(text, text, code.tree(x), function)
    if function == "bs":
        degree = count(options.get("degree", 3), "degree", MOST_DEGREE["bs"])
        size = count(options.get("df", degree), "df", MOST_DF)
        if size < degree:
            raise ValueError(f"df must be at least the degree, {degree}; got {size}")
        return call._replace(size=size, degree=degree)
    if function == "cr":
        return call._replace(size=count(options["df"], "df", MOST_DF))
    if function == "poly":
        return call._replace(size=count(options.get("degree", 1), "degree", MOST_DEGREE["poly"]))
    if function == "cut" and isinstance(options["bins"], tuple):
        return call._replace(edges=_edges(options["bins"]))
    if function == "cut":
        return call._replace(size=count(options["bins"], "the count of bins", MOST_DF))
    return call


def parse_call(text: str) -> Call:
    code = Code(text)
    return _call(code, code.root)
