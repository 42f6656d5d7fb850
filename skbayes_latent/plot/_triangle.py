"""The triangle of three allele frequencies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from skbayes_latent._typing import Floats
from skbayes_latent.plot._axes import axes_or_new

_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(3) / 2]])


def check_three(alleles: Sequence[str]) -> None:
    if len(alleles) != 3:
        raise ValueError(
            f"A triangle shows three alleles; got {len(alleles)}: {list(alleles)}. "
            "population_intervals shows any number."
        )


def place(freq: Floats, window: Floats) -> Floats:
    """Map frequencies to the plane; `window` is each allele's least frequency on show."""
    return (freq - window) / (1 - window.sum()) @ _CORNERS


def label(ax: Axes, text: str, point: Any, offset: Any, **style: Any) -> None:
    ax.annotate(text, point, offset, textcoords="offset points", parse_math=False, **style)


def draw_triangle(
    ax: Axes | None, alleles: Sequence[str], freq: Floats, zoom: bool
) -> tuple[Axes, Floats]:
    """Draw the frame, with each allele's scale along the side that rises to its corner."""
    check_three(alleles)
    ax, window = axes_or_new(ax), np.zeros(3)
    if zoom:
        margin = 0.2 * (np.ptp(freq, axis=0).max() or 0.3)
        window = np.maximum(freq.min(axis=0) - margin, 0)
    side = 1 - window.sum()
    ax.fill(*_CORNERS.T, fill=False, color="0.3", linewidth=1)
    for allele, name in enumerate(alleles):
        corner, after, before = np.roll(_CORNERS, -allele, axis=0)
        middle = (corner + before) / 2
        outward = (middle - after) / np.linalg.norm(middle - after)
        for tick in MaxNLocator(8, steps=[1, 2, 5]).tick_values(
            window[allele], window[allele] + side
        ):
            if 0.02 < (rise := (tick - window[allele]) / side) < 0.98:
                ends = rise * corner + (1 - rise) * np.array([before, after])
                # The tick continues its own grid line, which tells the three families apart.
                ends[0] += 0.02 * (before - after)
                ax.plot(*ends.T, color="0.8", linewidth=0.7, zorder=0)
                style = {"ha": ("right", "right", "left")[allele], "va": "center", "color": "0.35"}
                label(ax, f"{tick:.8g}", ends[0], (before - after) * (2, 7), size="small", **style)
        slant = {"ha": "center", "va": "center", "rotation": (60, 0, -60)[allele]}
        label(ax, f"Frequency of {name}", middle, outward * (48, 32, 48)[allele], **slant)
    ax.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.13, 0.92))
    ax.set_axis_off()
    return ax, window
