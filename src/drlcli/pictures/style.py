"""What the panels of a picture share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.image import AxesImage

WIDTH = 12.0
"""In inches, as heights are."""
PATH = "#ff4f1f"
RC: Any = {
    "text.parse_math": False,  # a name may hold a $
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "legend.frameon": False,
}


class Section(NamedTuple):
    """A band across the picture."""

    title: str
    height: float
    draw: Callable[[SubFigure], None]


def colours(count: int) -> np.ndarray:
    """[count, 3], to tell actions apart."""
    if count <= 10:
        return matplotlib.colormaps["tab10"](np.arange(count))[:, :3]
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, count))[:, :3]


def number(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}" if abs(value) < 1e7 else f"{value:.3g}"
    return f"{value:.3g}" if abs(value) >= 1 or not value else f"{value:.2g}"


def write_on(axes: Axes, image: AxesImage, x: float, y: float, shade: float, text: str) -> None:
    """In black or white, whichever shows on the colour that `shade` has in the image."""
    ground = image.to_rgba(np.array(shade))
    colour = "black" if np.dot(ground[:3], (0.3, 0.59, 0.11)) > 0.5 else "white"
    box = {"facecolor": ground, "linewidth": 0, "pad": 0.5}  # over any line
    style: Any = {"ha": "center", "va": "center", "fontsize": 7.5, "zorder": 4}
    axes.text(x, y, text, color=colour, bbox=box, in_layout=False, **style)
