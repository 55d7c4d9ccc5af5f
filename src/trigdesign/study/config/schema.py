"""The pydantic schema of a config: its keys, their types and their defaults.

docs/studies.md defines each key. Checks that need a space, a file or a user's function are in
`resolution`.
"""

import difflib
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    WrapValidator,
    model_validator,
)

from trigdesign._utils.errors import InputError, build_unknown_name_error
from trigdesign._utils.validation import translate_validation_errors
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE
from trigdesign.spaces.integration.quasi_monte_carlo import DEFAULT_MAX_POINT_COUNT
from trigdesign.study.config.fields import (
    ACCEPT_SCALAR,
    ConfigSection,
    NonNegativeInt,
    PositiveInt,
    PositiveNumber,
    StrictNumber,
    UniqueList,
    require_unique,
)
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.config.sweeps import apply_overrides, iter_combinations, parse_sweep_grid
from trigdesign.study.simulation.scenario import NOISE_SHAPES, SPACE_REFERENCES
from trigdesign.study.simulation.targets import TARGET_NAMES

# The seeds are expanded into a list, so their count is limited before that is allocated.
MAX_SEED_COUNT = 1_000_000
# A seed must fit in a signed 64-bit integer.
_SEED_UPPER_BOUND = 2**63
# The ratio of the largest to the smallest variance, for a noise shape without `ratio`.
_DEFAULT_NOISE_RATIO = 10.0
# Far above the exponents of sampling theory, and low enough that the power cannot overflow.
_MAX_LOG_POWER = 10
# The keys of a study that `vary` does not accept, each with the reason for the error message.
_REASON_BY_UNSWEEPABLE_KEY = {
    **dict.fromkeys(
        ["orders", "seeds", "truncate", "metrics", "checkpoints"],
        "it takes a list of values itself",
    ),
    **dict.fromkeys(
        ["seeds_per_job", "depends", "baseline", "vary", "figures", "on_error"],
        "no trial's values depend on it",
    ),
    "schemes": "put a vary key inside the scheme",
}


def _build_choice_validator(
    kind: str, choices: Any, allow_user_function: bool = True
) -> AfterValidator:
    """Return a validator that accepts a name in `choices` and, optionally, `module:function`."""

    def validate_choice(name: str) -> str:
        if name not in choices and not (allow_user_function and ":" in name):
            raise build_unknown_name_error(kind, name, choices)
        return name

    return AfterValidator(validate_choice)


def _validate_directory_name(name: str) -> str:
    """Return `name` if it has at most 82 word characters, with space . + - allowed inside."""
    if not re.fullmatch(r"\w([\w .+-]{0,80}\w)?", name):
        raise InputError(
            f"{name!r} becomes a directory name: use letters and digits, with space . + - _ between"
        )
    return name


def _parse_seeds(value: Any, validate_list: Callable[[Any], list[int]]) -> list[int]:
    """Return the list of seeds. A scalar n is a count, and stands for the seeds 0 to n − 1."""
    seeds = validate_list(value)
    is_count = not isinstance(value, list | tuple)
    seed_count = seeds[0] if is_count else len(seeds)
    if seed_count > MAX_SEED_COUNT or max(seeds) >= _SEED_UPPER_BOUND:
        raise InputError(f"at most {MAX_SEED_COUNT:,} seeds are allowed, each below 2**63")
    return require_unique(list(range(seed_count))) if is_count else seeds


def _normalize_windows(value: Any) -> Any:
    """Wrap a single `[start, end]` window in a list, and reject clock times."""
    if clock_time := re.search(r"\d+:\d\d", str(value)):
        raise InputError(f"write clock times such as {clock_time[0]} as hours, such as 7.5")
    is_single_window = isinstance(value, list) and value and not isinstance(value[0], list)
    return [value] if is_single_window else value


def _require_pairs(windows: list[list[float]]) -> list[list[float]]:
    """Return `windows` if the list is nonempty and each window has two entries."""
    if {len(window) for window in windows} != {2}:
        raise InputError("within must be a list of (start, end) pairs")
    return windows


def _parse_number_or_reference(value: Any, validate_number: Callable[[Any], float]) -> Any:
    """Return a `module:function` reference unchanged, and validate any other value as a number."""
    return value if isinstance(value, str) and ":" in value else validate_number(value)


def _unwrap_singleton(values: list[int]) -> int | list[int]:
    """Return the only item of `values`, or the list itself if its length is not 1."""
    return values[0] if len(values) == 1 else values


SpaceOrder = Annotated[list[NonNegativeInt], ACCEPT_SCALAR, AfterValidator(_unwrap_singleton)]
DirectoryName = Annotated[str, AfterValidator(_validate_directory_name)]
WindowList = Annotated[
    list[list[StrictNumber]], BeforeValidator(_normalize_windows), AfterValidator(_require_pairs)
]


class SpaceSection(ConfigSection, extra="allow"):
    """The `space` of a study: a built-in name or `module:function`, and options as extra keys."""

    shorthand_key = "name"
    name: Annotated[str, _build_choice_validator("space", SPACE_REFERENCES)] = "trigonometric"


class TargetSection(ConfigSection, extra="allow"):
    """The `target` of a study: a built-in name or `module:function`, and options as extra keys."""

    shorthand_key = "name"
    name: str

    @model_validator(mode="after")
    def _reject_unknown_name(self) -> Self:
        """Report an unknown name at the path of the section, which is usually the name alone."""
        if self.name not in TARGET_NAMES and ":" not in self.name:
            raise build_unknown_name_error("target", self.name, TARGET_NAMES)
        return self


class SchemeSection(ConfigSection, extra="allow"):
    """One entry of `schemes`. The method defaults to the label of the entry.

    The extra keys are `vary`, the `SchemeSettings` and the options of the method.
    """

    shorthand_key = "method"
    method: str | None = None

    @model_validator(mode="after")
    def _reject_misspelled_method_key(self) -> Self:
        similar_keys = difflib.get_close_matches("method", self.model_extra or {})
        if similar_keys and not self.method:
            raise build_unknown_name_error("key", similar_keys[0], ["method"])
        return self


class LearnerSection(ConfigSection, extra="allow"):
    """The `learner` of a scheme: a name or `module:function`, and options as extra keys."""

    shorthand_key = "name"
    name: str = "projection"


class SchemeSettings(ConfigSection):
    """The keys of a scheme that are not options of its method."""

    learner: LearnerSection = LearnerSection()
    nested: bool | None = None
    random: bool | None = None
    sizes: UniqueList[PositiveInt] | None = None


class PoolSection(ConfigSection):
    """The `pool` of a study: a data file, its input and label columns, and the parser options.

    The keys are the arguments of `read_pool`. `test` is the fraction of rows in the test set,
    unless that is the second file `test_file`.
    """

    file: str
    x: UniqueList[str]
    y: str
    test: Annotated[StrictNumber, Field(gt=0, lt=1)] = 0.3
    test_file: str | None = None
    categories: Annotated[list[str], ACCEPT_SCALAR] = []
    missing: Annotated[list[str], ACCEPT_SCALAR] = []
    skip: NonNegativeInt = 0
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    keep: Annotated[list[StrictNumber], ACCEPT_SCALAR] = []

    @model_validator(mode="after")
    def _reject_two_test_sets(self) -> Self:
        if {"test", "test_file"} <= self.model_fields_set:
            raise InputError("test_file supplies the test rows, so the pool takes no test")
        return self


class SizeSection(ConfigSection):
    """The sample count of a trial, as a number or as a function of the parameter count μ."""

    shorthand_key = "samples"
    samples: NonNegativeInt = 0
    per_dimension: PositiveNumber | None = None
    log_power: Annotated[StrictNumber, Field(ge=0, le=_MAX_LOG_POWER)] | None = None

    @model_validator(mode="after")
    def _require_per_dimension(self) -> Self:
        if self.log_power is not None and not self.per_dimension:
            raise InputError(
                "log_power needs per_dimension, as in "
                f"{{per_dimension: 1, log_power: {self.log_power:g}}}"
            )
        return self

    def compute_sample_count(self, parameter_count: int) -> int:
        """Return `samples`, or else ⌈`per_dimension` μ (ln μ)^`log_power`⌉ for μ parameters.

        The formula is 0 at μ = 1, where the result is the one sample that determines the fit.
        """
        if not self.per_dimension:
            return self.samples
        log_factor = math.pow(math.log(parameter_count), self.log_power or 0)
        sample_count = self.per_dimension * parameter_count * log_factor
        return max(math.ceil(sample_count - ROUNDING_TOLERANCE), 1)


class NoiseSection(ConfigSection):
    """The `noise` of a study.

    `variance` is a number or `module:function`. `shape` and `ratio` make a numeric variance depend
    on the first input. `serial`, `length` and `shared` are the arguments of `Correlated`.
    """

    shorthand_key = "variance"
    variance: Annotated[StrictNumber, Field(ge=0), WrapValidator(_parse_number_or_reference)] = 1.0
    shape: (
        Annotated[str, _build_choice_validator("shape", NOISE_SHAPES, allow_user_function=False)]
        | None
    ) = None
    ratio: PositiveNumber | None = None
    serial: StrictNumber | None = None
    length: StrictNumber | None = None
    shared: StrictNumber | None = None

    @model_validator(mode="after")
    def _validate_shape_and_ratio(self) -> Self:
        """Require `shape` for `ratio` and a numeric variance for both, and default `ratio`."""
        if (self.shape or self.ratio) and (not self.shape or type(self.variance) is not float):
            raise InputError("shape and ratio go together, and with a number for variance")
        if self.shape and not self.ratio:
            self.ratio = _DEFAULT_NOISE_RATIO
        return self


class StudySection(ConfigSection):
    """One entry of `studies`.

    A key that `vary` lists holds its first value. `apply_sweep_values` gives the other values.
    """

    orders: UniqueList[SpaceOrder]
    size: SizeSection
    schemes: dict[str, SchemeSection]
    seeds: Annotated[UniqueList[NonNegativeInt], WrapValidator(_parse_seeds)] = list(range(10))
    seeds_per_job: PositiveInt | None = None
    space: SpaceSection = SpaceSection()
    within: WindowList | None = None
    noise: NoiseSection = NoiseSection()
    target: TargetSection | None = None
    integration_points: Annotated[NonNegativeInt, Field(ge=2**14, le=2**28)] = (
        DEFAULT_MAX_POINT_COUNT
    )
    checkpoints: UniqueList[PositiveInt] = []
    on_error: Literal["fail", "record"] = "fail"
    figures: dict[str, FigureOptions] = {}
    truncate: UniqueList[PositiveNumber] = []
    depends: Annotated[list[str], ACCEPT_SCALAR] = []
    pool: PoolSection | None = None
    metrics: Annotated[list[str], ACCEPT_SCALAR] = []
    baseline: str | None = None
    vary: dict[str, list[Any]] = {}
    #: The unvalidated input without `vary`, `schemes` and `seeds`, on which no scenario depends.
    _raw_scenario_data: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _validate_first_combination(cls, data: Any, validate: Any) -> Any:
        """Validate with the first value of each swept key, which thus needs no other value."""
        if not isinstance(data, dict) or data.get("vary") is None:
            return validate(data)
        grid = parse_sweep_grid(data["vary"])
        for dotted_key in grid:
            key = dotted_key.partition(".")[0]
            if key in _REASON_BY_UNSWEEPABLE_KEY:
                raise InputError(f"vary: {key} cannot be varied; {_REASON_BY_UNSWEEPABLE_KEY[key]}")
        first_values = next(iter_combinations(grid))
        section = validate(apply_overrides(data, first_values) | {"vary": grid})
        section._raw_scenario_data = data | {"vary": None, "schemes": {}, "seeds": None}
        return section

    def apply_sweep_values(self, values: dict[str, Any]) -> StudySection:
        """Return the section with `values` at their dotted keys.

        Only the keys that define a scenario are kept: `vary`, `schemes` and `seeds` are reset,
        unless `values` is empty.
        """
        if not values:
            return self
        with translate_validation_errors(""):
            return self.model_validate(apply_overrides(self._raw_scenario_data, values))


class WorkflowConfig(ConfigSection):
    """The top level of a config. Each leaderboard lists the names of the studies that it ranks."""

    studies: dict[DirectoryName, StudySection] = {}
    leaderboards: dict[DirectoryName, UniqueList[str]] = {}
    theory: bool = False

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        """Reject an empty config, an unknown study in a leaderboard and colliding directories."""
        if not (self.theory or self.studies):
            raise InputError("the key 'studies' is required, with at least one study")
        for name, study_names in self.leaderboards.items():
            for unknown_name in set(study_names) - self.studies.keys():
                error = build_unknown_name_error("study", unknown_name, self.studies)
                raise InputError(f"leaderboards.{name}: {error}")
        directory_names = [*self.studies, *self.leaderboards]
        if self.theory:
            directory_names.append("theory")
        # A file system may be case-insensitive.
        if len(set(map(str.lower, directory_names))) < len(directory_names):
            raise InputError(
                "two of these names would have the same results directory: "
                f"{', '.join(directory_names)}; rename one"
            )
        return self


def parse_config(raw: Any) -> WorkflowConfig:
    """Return the validated config for the nested mapping `raw`, or raise an `InputError`."""
    with translate_validation_errors("config"):
        return WorkflowConfig.model_validate(raw)
