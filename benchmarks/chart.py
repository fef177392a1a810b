"""Draws docs/speed.svg from the tables in docs/benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib import pyplot, ticker

DOCS = Path(__file__).parents[1] / "docs"
#: By the first cell of each table's header.
TITLES = {
    "fit": "single fits",
    "path": "paths",
    "cv": "cross-validation",
    "other": "other shapes",
    "table": "more losses and penalties",
    "frames": "from a data frame",
    "choosing a model": "choosing a model",
    "online": "streaming",
    "toolbox": "tick's toolbox",
    "cluster": "on Dask",
}


def ratios(text):
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        if header[0] in TITLES:
            yield (
                TITLES[header[0]],
                [
                    float(row[-1].split()[-1])
                    for row in rows
                    if row[-1] and row[0] != "geometric mean"
                ],
            )


def main():
    groups = dict(ratios((DOCS / "benchmarks.md").read_text("utf-8")))
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "rustglm"}
    figure, ax = pyplot.subplots(figsize=(7.5, 2.8), layout="constrained")
    for place, values in enumerate(groups.values()):
        ax.plot(values, [place] * len(values), "o", color="C0", alpha=0.45, markeredgewidth=0)
        ax.plot(
            np.exp(np.mean(np.log(values))),
            place,
            "|",
            color="black",
            markersize=15,
            markeredgewidth=2,
        )
    ax.axvline(1, color="grey", linewidth=1)
    ax.set(
        xscale="log",
        xlabel="times as fast as the fastest peer (dots: cases; bars: geometric means)",
    )
    ax.set_yticks(range(len(groups)), groups)
    ax.set_xticks([0.2, 0.5, 1, 2, 5, 10, 20, 50, 100])
    ax.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
