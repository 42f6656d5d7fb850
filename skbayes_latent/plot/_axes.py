"""What every figure needs of its axes."""

from collections.abc import Iterable

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

MAX_LABELS = 40


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def label_rows(ax: Axes, names: Iterable[object]) -> None:
    """Name rows 0, 1, ... from the top, as plain text. Of many, name every few."""
    labels = [str(name) for name in names]
    step = len(labels) // MAX_LABELS + 1
    ax.set_yticks(range(0, len(labels), step), labels[::step], parse_math=False)
    if len(labels) > MAX_LABELS / 2:
        ax.tick_params(axis="y", labelsize="x-small")
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
