"""Constrained types for the options of methods, which pydantic validates."""

from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

PositiveCount = Annotated[int, Ge(1), Le(100_000)]
PositiveCountOrAll = PositiveCount | Literal["all"]
NonNegativeFloat = Annotated[float, Ge(0)]
PositiveFloat = Annotated[float, Gt(0)]
DesignSizes = list[Annotated[int, Ge(1)]] | None
