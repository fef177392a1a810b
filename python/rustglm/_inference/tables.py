"""Tables of strings, as plain text and as HTML."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    """The first column holds names."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

        def line(cells: Sequence[str]) -> str:
            rest = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
            return "  ".join([cells[0].ljust(widths[0]), *rest]).rstrip()

        return "\n".join(map(line, lines))

    def html(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
            return f'<tr><th style="text-align: left">{escape(cells[0])}</th>{rest}</tr>'

        body = "".join(line(row, "td") for row in self.rows)
        # The classes keep a notebook from reading "$" in a name as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        )


def paragraph(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""


def cell(value: float, column: str) -> str:
    """Empty for a number that the model lacks."""
    if np.isnan(value):
        return ""
    if column == "p_value":
        return "<1e-16" if value < 1e-16 else f"{value:.3g}"
    return f"{value:.2f}" if column == "statistic" and abs(value) < 1e6 else f"{value:.6g}"
