"""What a solver records as it goes."""

from typing import Any

import numpy as np

from .._input.checks import Floats, finite_values
from .._storage import Schema
from .._tick.described import Described


def _text(cell: Any) -> str:
    return f"{cell:.2e}" if isinstance(cell, float) else str(cell)


class History(Described):
    """`values` maps each key to a list, with an entry for each recorded iteration."""

    _schema = Schema(("values", "print_order", "_minimizer", "_minimum"))
    _shown = ("print_order",)

    def __init__(self) -> None:
        self.values: dict[str, list[Any]] = {}
        self.print_order = ["n_iter", "obj", "step", "rel_obj"]
        self._minimizer: Floats | None = None
        self._minimum: float | None = None

    @property
    def last_values(self) -> dict[str, Any]:
        """Each key's last entry."""
        return {key: entries[-1] for key, entries in self.values.items()}

    def set_minimizer(self, minimizer: Any) -> None:
        """Later solves record `dist_coeffs`, each iterate's distance from this."""
        self._minimizer = finite_values(minimizer, "minimizer").copy()

    def set_minimum(self, minimum: float) -> None:
        """Later solves record `dist_obj`, the objective less this."""
        self._minimum = float(minimum)

    def _clear(self, n_coeffs: int) -> None:
        if self._minimizer is not None and len(self._minimizer) != n_coeffs:
            raise ValueError(f"the minimizer has {len(self._minimizer)} entries, not {n_coeffs}")
        self.values = {}

    def _append(self, row: dict[str, Any]) -> None:
        if self._minimizer is not None:
            row["dist_coeffs"] = float(np.linalg.norm(row["x"] - self._minimizer))
        if self._minimum is not None:
            row["dist_obj"] = row["obj"] - self._minimum
        for key, entry in row.items():
            self.values.setdefault(key, []).append(entry)

    def _columns(self) -> list[str]:
        return [key for key in self.print_order if key in self.values]

    def _print_header(self) -> None:
        print(" | ".join(key.center(9) for key in self._columns()))

    def _print_row(self, index: int) -> None:
        cells = {key: self.values[key][index] for key in self._columns()}
        print(" | ".join(_text(cell).rjust(max(9, len(key))) for key, cell in cells.items()))

    def print_full_history(self) -> None:
        """Prints the columns in `print_order`, for every recorded iteration."""
        self._print_header()
        for index in range(len(self.values.get("n_iter", []))):
            self._print_row(index)
