"""The kinds of number that plans and rig files share, with limits far beyond any real rig."""

import unicodedata
from typing import Annotated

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
