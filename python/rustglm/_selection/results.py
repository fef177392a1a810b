"""The table of a search."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .search import Search


def results_table(search: Search, order: NDArray[np.intp], *, per_target: bool) -> dict[str, Any]:
    """A row for each candidate and alpha. `order` lists the alphas as the user gave them."""
    kept, scores = search.is_within[:, order], search.scores

    def rows(table: Any) -> Any:
        return np.broadcast_to(table, search.alphas.shape)[:, order][kept]

    found = {
        "alpha": rows(search.alphas),
        "l1_ratio": rows([[penalty.mix] for penalty in search.penalties]),
        **({"gamma": rows(search.gammas[:, np.newaxis])} if search.gammas.min() < 1 else {}),
        "mean_test_score": rows(scores.means),
        "std_test_score": rows(scores.deviations),
        "sem_test_score": rows(scores.errors),
    }
    columns = {"split{}_test_score": scores.by_split}
    if per_target:
        columns["target{}_mean_test_score"] = scores.target_means
    for name, table in columns.items():
        found |= {name.format(k): own for k, own in enumerate(table[:, order][kept].T)}
    return found | {"n_nonzero": rows(list(map(search.nonzeros, range(len(kept)))))}
