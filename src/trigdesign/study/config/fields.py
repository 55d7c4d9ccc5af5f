"""The pydantic base class and field types from which the sections of a config are built."""

from collections import Counter
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from trigdesign._utils.errors import InputError, build_unknown_name_error


def require_unique(entries: list[Any]) -> list[Any]:
    """Return `entries` if the list is nonempty and has no duplicate."""
    if not entries:
        raise InputError("the list is empty")
    entry, count = Counter(map(str, entries)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{entry} is listed twice")
    return entries


def _convert_boolean_to_text(value: Any) -> Any:
    """Make a boolean fail validation as a number, since pydantic would coerce true to 1."""
    return str(value).lower() if isinstance(value, bool) else value


def _wrap_scalar(value: Any) -> Any:
    """Return a list or tuple unchanged, and any other value as a list of one item."""
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")
_REJECT_BOOLEAN = BeforeValidator(_convert_boolean_to_text)
ACCEPT_SCALAR = BeforeValidator(_wrap_scalar)
UniqueList = Annotated[list[T], ACCEPT_SCALAR, AfterValidator(require_unique)]
NonNegativeInt = Annotated[int, Field(ge=0), _REJECT_BOOLEAN]
PositiveInt = Annotated[NonNegativeInt, Field(ge=1)]
StrictNumber = Annotated[float, _REJECT_BOOLEAN]
PositiveNumber = Annotated[float, Field(gt=0), _REJECT_BOOLEAN]


class ConfigSection(BaseModel):
    """Base class of the mappings in a config.

    An unknown key is an error, unless the subclass sets `extra="allow"` to collect options.
    """

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    #: The key that a scalar sets, as `noise: 2` sets `variance`.
    shorthand_key: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        """Expand the scalar shorthand, reject unknown keys and drop the keys without a value.

        A known key has no value if it is None or the string "none".
        """
        if not isinstance(data, dict):
            return {cls.shorthand_key: data} if cls.shorthand_key else data
        # `SizeSection.samples` can be set only through the shorthand.
        known_keys = [name for name in cls.model_fields if name != "samples"]
        unknown_keys = data.keys() - known_keys
        if unknown_keys and cls.model_config.get("extra") != "allow":
            raise build_unknown_name_error("key", min(unknown_keys), known_keys)
        # An empty key takes its default, but None is a valid option for a user's function.
        return {
            key: value
            for key, value in data.items()
            if key not in known_keys or value not in (None, "none")
        }
