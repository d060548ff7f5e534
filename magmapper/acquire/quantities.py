"""The kinds of number that plans and rig files share, with limits far beyond any real rig."""

import unicodedata
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field

LARGEST = 1e7


def _one_line(text: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError("should be one line, with no control characters. In a path, write / for \\.")
    return text


Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Field(gt=0, le=LARGEST)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
Triple = tuple[Number, Number, Number]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
FileName = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_one_line)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def vector_text(vector: ArrayLike) -> str:
    return "({:.6g}, {:.6g}, {:.6g})".format(*np.round(np.asarray(vector, dtype=float), 3) + 0.0)


def duration_text(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
