"""What every figure needs of its axes."""

import math
from collections.abc import Iterable

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes

MAX_LETTERS = 36
MAX_INCHES = 16
ROW_INCHES = 0.15
TIGHT_ROW_INCHES = 0.09


def axes_or_new(ax: Axes | None, n_rows: int = 0) -> Axes:
    """Return the caller's axes, or new ones that are tall enough for `n_rows` named rows."""
    if ax is not None:
        return ax
    width, height = plt.rcParams["figure.figsize"]
    height = max(height, min(1 + ROW_INCHES * n_rows, MAX_INCHES))
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def as_label(name: object, max_letters: int = MAX_LETTERS) -> str:
    """Return a name on one line. A long one loses its middle, as names often differ at the end."""
    parts = name if isinstance(name, tuple) else (name,)
    text = " ".join(", ".join(map(str, parts)).split())
    half = max_letters // 2
    return text if len(text) <= max_letters else f"{text[: half - 1]}…{text[-half:]}"


def label_rows(ax: Axes, names: Iterable[object]) -> None:
    """Name rows 0, 1, ... from the top, as plain text. Of more than fit, name every few."""
    labels, is_long = _distinct_labels(names, MAX_LETTERS)
    n_rows = max(len(labels), 1)
    room = ax.bbox.height / ax.figure.dpi / n_rows
    step = math.ceil(TIGHT_ROW_INCHES / room)
    ax.set_yticks(range(0, len(labels), step), labels[::step], parse_math=False)
    if is_long or room < 2 * TIGHT_ROW_INCHES:
        ax.tick_params(axis="y", labelsize="x-small")
    ax.set_ylim(n_rows - 0.5, -0.5)


def label_columns(ax: Axes, names: Iterable[object]) -> None:
    """Name columns 0, 1, ... from the left, as plain text, and upright if they are crowded."""
    labels, _ = _distinct_labels(names, MAX_LETTERS // 2)
    room = 0.7 * ax.bbox.width / ax.figure.dpi / len(labels)  # The rows' names take the rest.
    step = math.ceil(ROW_INCHES / room)
    is_crowded = (max(map(len, labels)) + 1) * TIGHT_ROW_INCHES > room
    ax.set_xticks(range(0, len(labels), step), labels[::step], parse_math=False)
    if is_crowded:
        ax.tick_params(axis="x", labelrotation=90, labelsize="x-small")
    ax.set_xlim(-0.5, len(labels) - 0.5)


def legend_above(ax: Axes, n_columns: int = 2, handles: list[Artist] | None = None) -> None:
    """Put the legend where it hides no data."""
    ax.legend(
        handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=n_columns, frameon=False
    )


def _distinct_labels(names: Iterable[object], max_letters: int) -> tuple[list[str], bool]:
    """Return labels, and whether they needed twice the letters to be told apart."""
    names = list(names)
    short, long = ([as_label(name, times * max_letters) for name in names] for times in (1, 2))
    is_long = len(set(long)) > len(set(short))
    return long if is_long else short, is_long
