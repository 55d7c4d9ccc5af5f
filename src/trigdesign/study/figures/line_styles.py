"""The line style of each scheme. Dashes and markers tell schemes apart without their colors.

A scheme's style follows from its method or from a hash of its label, so it is the same in every
figure and every run, in any order of the schemes. If two schemes of a study would have the same
color, dash pattern or marker, the papers' methods and then the shorter label have priority, and the
other scheme takes the next free one.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from trigdesign._utils.theme import PALETTE
from trigdesign.schemes._common.definition import load_method_definition
from trigdesign.study.results.scenario_results import ScenarioResult

# For schemes with a user's code, and further schemes of one method. No method has these colors.
_LABEL_COLORS = (
    *("#E6007E", "#0033FF", "#3AA600", "#8800DD", "#00A5B5", "#C8A800", "#005533", "#FF7F50"),
    *("#7777FF", "#7A1F1F", "#E055E0", "#1F3A93", "#667700", "#0099FF", "#FF4466", "#00CC77"),
)
_USER_LINE_WIDTH = 2.2
_DEFAULT_LINE_WIDTH = 1.2
_DASHES = (
    *((), (4, 2), (1, 1.2), (6, 1.5, 1, 1.5), (9, 2), (2.5, 1)),
    *((4, 1.2, 1, 1.2, 1, 1.2), (6, 1.5, 2.5, 1.5)),
)
# These methods have the first three dashes, as in Figure 2 of the paper on two-stage learning.
_PUBLISHED_DASHES = dict(zip(("two_stage", "cohn", "passive"), _DASHES, strict=False))
_MARKERS = "osDvPX*<p>hd"


class LineStyle(NamedTuple):
    """How the curve of one scheme is drawn. A muted curve is background, without a legend entry."""

    #: The text of the legend entry.
    name: str
    color: Any
    dashes: tuple[float, ...] = ()
    marker: str = "o"
    line_width: float = _DEFAULT_LINE_WIDTH
    is_muted: bool = False
    failure_count: int = 0


LineStyleMap = dict[str, LineStyle]
MUTED_STYLE = LineStyle("other schemes", "0.78", marker="none", line_width=0.7, is_muted=True)


class _StyleAllocator[T]:
    """An assignment of `choices` to labels by hashing with linear probing.

    A choice is repeated only after all the others have been used as often.
    """

    def __init__(self, choices: Sequence[T]) -> None:
        self._choices = choices
        self._use_counts: Counter[T] = Counter()

    def allocate_choice(self, label: str, preferred: T | None = None) -> T:
        """Return `preferred` if it is unused, and otherwise the choice for `label`."""
        start = zlib.crc32(label.encode()) % len(self._choices)
        candidates = [*self._choices[start:], *self._choices[:start]]
        if preferred is not None and not self._use_counts[preferred]:
            candidates = [preferred]
        choice = min(candidates, key=self._use_counts.__getitem__)
        self._use_counts[choice] += 1
        return choice


def get_method_color(method: str) -> str:
    """Return the color that a built-in method declares."""
    return load_method_definition(method).color


def build_scheme_styles(results: Iterable[ScenarioResult]) -> LineStyleMap:
    """Return a style for each label. A scheme with a user's method or learner has a wide line."""
    colors = _StyleAllocator(_LABEL_COLORS)
    dashes = _StyleAllocator[tuple[float, ...]](_DASHES)
    markers = _StyleAllocator(_MARKERS)
    result_by_label = {label: result for result in results for label in result.scheme_labels}
    styles = {}

    def get_priority(label: str) -> tuple[bool, int, str]:
        result = result_by_label[label]
        is_published = result.method_by_label[label] in _PUBLISHED_DASHES
        return result.uses_user_code(label) or not is_published, len(label), label

    for label in sorted(result_by_label, key=get_priority):
        method = result_by_label[label].method_by_label[label]
        is_user_defined = result_by_label[label].uses_user_code(label)
        styles[label] = LineStyle(
            label,
            colors.allocate_choice(label, None if is_user_defined else get_method_color(method)),
            dashes.allocate_choice(label, () if is_user_defined else _PUBLISHED_DASHES.get(method)),
            markers.allocate_choice(label),
            _USER_LINE_WIDTH if is_user_defined else _DEFAULT_LINE_WIDTH,
        )
    return {label: styles[label] for label in result_by_label}


def build_default_styles(labels: Iterable[str]) -> LineStyleMap:
    """Return a style for each of a few labels that are not schemes."""
    return {
        label: LineStyle(label, PALETTE[index], _DASHES[index], _MARKERS[index])
        for index, label in enumerate(labels)
    }
