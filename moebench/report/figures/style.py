"""The figures' Matplotlib style: ours, and a user's on top of it."""

import logging
import logging.handlers
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.rcsetup import cycler

from moebench.core import messages
from moebench.core.errors import UserError

FONT = "DejaVu Sans"  # ships with matplotlib
INK = "#222222"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F")
_WIDTH = 4.4  # inches, of a figure with one panel
_AS_TEXT = {"text.usetex": False, "text.parse_math": False}  # a $ in a name is a $
OURS: dict[str, Any] = _AS_TEXT | {
    "font.family": FONT,
    "font.size": 8,
    "figure.figsize": (_WIDTH, 3.0),
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def read_style(path: Path) -> dict[str, Any]:
    """Raises a UserError for a line that Matplotlib would pass over."""
    log, heard = logging.getLogger("matplotlib"), logging.handlers.BufferingHandler(10**6)
    heard.setLevel(logging.WARNING)
    log.addHandler(heard)
    try:
        style: Any = dict(matplotlib.rc_params_from_file(path, True, use_default_template=False))
    except (OSError, ValueError) as error:
        raise UserError(f"--mplstyle {path} cannot be read: {error}") from error
    finally:
        log.removeHandler(heard)
    if heard.buffer:
        complaint = heard.buffer[0].getMessage().strip().splitlines()[0]
        raise UserError(f"--mplstyle {path} cannot be read: {complaint}")
    for key in (key for key in _AS_TEXT if style.get(key)):
        messages.warn(f"{key} in {path} is not applied, since names in the data must stay text.")
    if "font.family" in style:  # for the glyphs that theirs lacks, such as ε
        style["font.family"] = [*style["font.family"], FONT]
    return style | _AS_TEXT


def colours() -> list[Any]:
    return list(matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", _COLOURS))


def expert_colours() -> list[Any]:
    """Eight. Grey is the data's."""
    own = [each for each in colours() if each != _COLOURS[-1]]
    return [*own, "#882255", "#999933", *_COLOURS][:8]


def size(width: float, height: float) -> tuple[float, float]:
    """In inches. A style's `figure.figsize` stretches every figure as it does the usual one."""
    theirs, ours = matplotlib.rcParams["figure.figsize"], OURS["figure.figsize"]
    return width * theirs[0] / ours[0], height * theirs[1] / ours[1]


def grid_of(panels: int) -> tuple[int, int]:
    """Rows and columns."""
    columns = {1: 1, 2: 2, 4: 2}.get(panels, 3)
    return -(-panels // columns), columns
