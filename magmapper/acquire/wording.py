"""Numbers and times as the messages and records of a rig give them."""

from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike


def triple_text(vector: ArrayLike) -> str:
    return "({:.6g}, {:.6g}, {:.6g})".format(*np.round(np.asarray(vector, dtype=float), 3) + 0.0)


def duration_text(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def now_text() -> str:
    """ISO 8601, with the time zone."""
    return datetime.now().astimezone().isoformat(timespec="seconds")
