"""Draws the share of the machine's limit that each engine reached in a race: plot.py ROWS.json PLOT.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import FuncFormatter

ENGINES = {"steppe": ("Steppe", "o"), "eager": ("Eager PyTorch", "s"), "xla": ("XLA", "^")}


def plot(rows_file: Path, plot_file: Path) -> None:
    rows = sorted((row for row in json.loads(rows_file.read_text()) if "roof" in row), key=lambda row: row["roof"])
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "steppe"})
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    for engine, (label, marker) in ENGINES.items():
        shares = {
            place: row["roof"] * row["run"]["steppe"] / row["run"][engine]
            for place, row in enumerate(rows, 1)
            if engine in row["run"]
        }
        axes.plot(list(shares), list(shares.values()), marker, markersize=3.5, label=label)
    axes.set(yscale="log", xlabel="Cases, ordered by Steppe's share", ylabel="Share of the machine's limit")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.grid(axis="y", alpha=0.4)
    figure.legend(loc="outside upper center", ncols=len(ENGINES), frameon=False)
    figure.savefig(plot_file, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    plot(*map(Path, sys.argv[1:]))
