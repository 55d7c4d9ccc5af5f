"""Parsing of quantities with units, and conversion of times to the unit of the period."""

import copy
import math
import re
from typing import NamedTuple

import numpy as np

from trigdesign._utils.errors import (
    MessagePart,
    Option,
    OptionError,
    require_positive_number,
)
from trigdesign.spaces.periods import Periods

SECONDS_PER_DAY = 86400.0
_SECONDS_PER_TIME_UNIT = {
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "min": 60.0,
    "h": 3600.0,
    "d": SECONDS_PER_DAY,
    "w": 7 * SECONDS_PER_DAY,
    "y": 365.25 * SECONDS_PER_DAY,
}
_DEGREES_PER_ANGLE_UNIT = {"deg": 1.0, "rad": 180 / math.pi}
_UNIT_SCALES = _SECONDS_PER_TIME_UNIT | _DEGREES_PER_ANGLE_UNIT
_UNIT_ALIASES = {
    "sec": "s",
    "second": "s",
    "minute": "min",
    "hr": "h",
    "hour": "h",
    "day": "d",
    "week": "w",
    "year": "y",
    "yr": "y",
    "°": "deg",
    "degree": "deg",
    "radian": "rad",
}
#: The Julian date and the modified Julian date of 1970-01-01 00:00 UTC.
JULIAN_DATES_AT_UNIX_EPOCH = {"jd": 2440587.5, "mjd": 40587.0}
# The unit that is assumed for a period of each of these values, if it has none.
_CONVENTIONAL_PERIOD_UNITS = {24.0: "h", 360.0: "deg", 2 * math.pi: "rad"}
# A ratio of periods within this relative distance of an integer is one; it absorbs roundoff.
_INTEGER_RATIO_TOLERANCE = 1e-9
# The groups are the sign, the coefficient, the factor π, the divisor and the unit.
_QUANTITY_REGEX = re.compile(
    r"\s*([-+]?)((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)?\s*(\*?\s*(?:pi|π))?(?:/([1-9]\d*))?"
    r"\s*([a-z°]*)\s*"
)


class Quantity(NamedTuple):
    """A number with an optional unit of time or angle."""

    value: float
    #: The canonical symbol of the unit, such as "h" or "deg".
    unit: str | None
    #: Whether it was written as a multiple of π, and so is in radians if it is an angle.
    is_multiple_of_pi: bool = False

    @classmethod
    def from_text(cls, text: str, option: MessagePart) -> Quantity:
        """Return the quantity in `text`, such as 24, 12.42h, 1/3d or 2pi. Errors cite `option`."""
        match = _QUANTITY_REGEX.fullmatch(text.lower())
        if match is None or not (match[2] or match[3]):
            raise OptionError(
                t"{option} must be a number with an optional unit, such as 24, 12.42h or 2pi, "
                t"not {text!r}"
            )
        sign, coefficient, pi, divisor, unit = match.groups()
        value = float(sign + (coefficient or "1")) * (math.pi if pi else 1) / int(divisor or 1)
        if not math.isfinite(value):
            raise OptionError(t"{option} must be a finite number, not {text!r}")
        return cls(value, parse_unit_name(unit, option) if unit else None, bool(pi))


def parse_unit_name(text: str, option: MessagePart) -> str:
    """Return the canonical symbol of a unit, such as "h" for "Hours". Errors cite `option`."""
    name = text.lower()
    if name in _UNIT_SCALES:
        return name
    singular = name.removesuffix("s")
    unit = _UNIT_ALIASES.get(singular, singular)
    if unit not in _UNIT_SCALES:
        choices = list(_UNIT_SCALES)
        if option == Option("x_unit"):
            choices.extend(JULIAN_DATES_AT_UNIX_EPOCH)
        raise OptionError(
            t"{option} has the unknown unit {name!r}; use {', '.join(choices)}, or none"
        )
    return unit


class PeriodUnits:
    """The periods of a model, and the working unit to which all times are converted.

    Parameters
    ----------
    periods
        The periods as the user wrote them, such as "24h", or a single range such as "20h..28h".
    x_unit
        The unit of plain numbers in the user's data, or "jd" or "mjd" for Julian dates.

    Attributes
    ----------
    periods
        The periods, or the two endpoints of the range, in the working unit.
    is_period_range
        Whether `periods` are the endpoints of a range.
    unit
        The working unit: the first unit among the periods, or else `x_unit`, or else None.
    has_explicit_unit
        Whether the user specified a unit, with a period or as `x_unit`.
    implied_unit
        `unit`, or else the conventional unit of a bare period such as 24, 360 or 2π. It applies
        when another quantity has a unit.
    x_unit
        The canonical symbol of the parameter `x_unit`; "d" for Julian dates.
    x_unit_scale
        The factor that converts plain numbers in the data to the working unit.
    julian_date_format
        "jd" or "mjd" if plain numbers are Julian dates, and otherwise None.
    """

    def __init__(self, periods: list[str], x_unit: str | None = None) -> None:
        self.is_period_range = any(".." in text for text in periods)
        if self.is_period_range:
            quantities = _parse_period_range(periods)
        else:
            quantities = [Quantity.from_text(text, Option("period")) for text in periods]

        self.julian_date_format: str | None = None
        if x_unit and x_unit.lower() in JULIAN_DATES_AT_UNIX_EPOCH:
            self.julian_date_format = x_unit.lower()
            x_unit = "d"
        self.x_unit = x_unit and parse_unit_name(x_unit, Option("x_unit"))

        explicit_units = [quantity.unit for quantity in quantities if quantity.unit]
        has_bare_period = any(
            quantity.unit is None and not quantity.is_multiple_of_pi for quantity in quantities
        )
        if explicit_units and has_bare_period:
            raise OptionError(t"give every {Option('period')} a unit, or none")
        self.unit = explicit_units[0] if explicit_units else self.x_unit
        self.has_explicit_unit = self.unit is not None
        self.implied_unit = self.unit or ("rad" if quantities[0].is_multiple_of_pi else None)

        self.periods = [
            require_positive_number(
                self.convert_quantity(quantity, Option("period")), Option("period")
            )
            for quantity in quantities
        ]
        if self.is_period_range and self.periods[0] >= self.periods[1]:
            raise OptionError(t"{Option('period')} {periods[0]} must run from shorter to longer")
        if not self.implied_unit and not self.is_period_range:
            self.implied_unit = _CONVENTIONAL_PERIOD_UNITS.get(max(self.periods))
        self.x_unit_scale = self.convert_quantity(Quantity(1.0, self.x_unit), Option("x_unit"))

    @property
    def has_time_unit(self) -> bool:
        """Whether the working unit is a unit of time, as opposed to an angle or None."""
        return self.unit in _SECONDS_PER_TIME_UNIT

    @property
    def seconds_per_unit(self) -> float:
        """The length of the working unit in seconds. It requires `has_time_unit`."""
        return _SECONDS_PER_TIME_UNIT[str(self.unit)]

    @property
    def common_period(self) -> float:
        """The longest period if it is a multiple of all others; otherwise, or for a range, 0."""
        return max(self.periods) if self.is_common_period(max(self.periods)) else 0.0

    @property
    def beat_period(self) -> float:
        """The common period or, without one, the duration that resolves the periods."""
        return self.common_period or float(Periods(self.periods).domain.extent[0])

    @property
    def is_daily(self) -> bool:
        """Whether the common period is exactly one day."""
        return self.has_time_unit and self.common_period * self.seconds_per_unit == SECONDS_PER_DAY

    def is_common_period(self, duration: float) -> bool:
        """Return whether `duration` is a multiple of every period. For a range it never is."""
        ratios = duration / np.array(self.periods)
        is_integer = np.abs(ratios - ratios.round()) < _INTEGER_RATIO_TOLERANCE * ratios
        return bool(is_integer.all()) and not self.is_period_range

    def require_time_unit(self, reason: str, allow_implied_unit: bool = True) -> PeriodUnits:
        """Return a copy whose working unit is a unit of time, or raise `InputError` with `reason`.

        If `allow_implied_unit` is true, a bare period of 24 is taken to be in hours.
        """
        units = copy.copy(self)
        units.unit = self.implied_unit if allow_implied_unit else self.unit
        if not units.has_time_unit:
            raise OptionError(
                t"{reason}, so {Option('period')} needs a unit of time, as in 24h or 7d"
            )
        return units

    def parse_duration(self, text: str, option: MessagePart) -> float:
        """Return the quantity in `text` in the working unit. Errors cite `option`."""
        return self.convert_quantity(Quantity.from_text(text, option), t"{option} {text}")

    def convert_quantity(self, quantity: Quantity, label: MessagePart) -> float:
        """Return `quantity` in the working unit, which is also assumed if it has no unit.

        Raise `InputError`, citing `label`, if the two units are incompatible.
        """
        target_unit = self.implied_unit
        is_radians = quantity.is_multiple_of_pi and target_unit in _DEGREES_PER_ANGLE_UNIT
        source_unit = quantity.unit or ("rad" if is_radians else target_unit)
        if source_unit == target_unit:
            return quantity.value
        is_source_time = source_unit in _SECONDS_PER_TIME_UNIT
        is_target_time = target_unit in _SECONDS_PER_TIME_UNIT
        if target_unit is None or source_unit is None or is_source_time != is_target_time:
            example = "24h or 7d" if is_source_time else "360deg"
            raise OptionError(
                t"{label} is in {source_unit}, so {Option('period')} needs a unit, as in {example}"
            )
        return quantity.value * _UNIT_SCALES[source_unit] / _UNIT_SCALES[target_unit]

    def format_quantity(self, value: float, digits: int = 6) -> str:
        """Return `value` with `digits` significant digits, followed by the working unit if any."""
        number = f"{value:.{digits}g}"
        return f"{number} {self.unit}" if self.unit else number


def _parse_period_range(periods: list[str]) -> list[Quantity]:
    """Return the endpoints of a range. In "20..28h", the unit applies to both."""
    endpoints = periods[0].split("..")
    if len(periods) > 1 or len(endpoints) != 2:
        raise OptionError(t"a range, such as 20h..28h, must be the only {Option('period')}")
    lower, upper = (Quantity.from_text(text, Option("period")) for text in endpoints)
    return [lower._replace(unit=lower.unit or upper.unit), upper]
