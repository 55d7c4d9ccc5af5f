"""The record of a tested claim, and the writer of claims.csv and claims.md."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from trigdesign._utils.atomic_files import write_text
from trigdesign._utils.table_formats import format_markdown_table, write_table

_MARKDOWN_PREAMBLE = """\
P1 is *Training Data Selection for Optimal Generalization in Trigonometric Polynomial Networks*,
and P2 is *Incremental Active Learning with Bias Reduction*, both by Sugiyama and Ogawa. Every
verdict is computed from this run. A published mean of ten trials "is consistent" when it lies in
the central 95% of such means, resampled from our trials, and "does not reproduce" when it is beyond
what heavier tails than we saw could give. Schemes are compared by Wilcoxon's test, paired by seed,
and a difference that chance could explain is "inconclusive".
"""


class Claim(NamedTuple):
    """A tested claim, as text. The field names are the columns of claims.csv.

    Attributes
    ----------
    source : str
        The paper, and the section or theorem that makes the claim.
    claim : str
        The statement that is tested.
    published : str
        The value or outcome that the paper reports.
    ours : str
        The value or outcome in this run.
    spread : str
        The uncertainty or range of `ours`, if there is one.
    verdict : str
        The conclusion, such as "holds" or "inconclusive".
    """

    source: str
    claim: str
    published: str
    ours: str
    spread: str
    verdict: str


def format_verdict(holds: object) -> str:
    """Return the verdict text for a claim that is decided, given the truth value `holds`."""
    return "holds" if holds else "does not hold here"


def write_claims(output_directory: Path, claims: Iterable[Claim]) -> None:
    """Write claims.csv, its HTML and LaTeX versions, and claims.md."""
    rows = list(claims)
    omitted_from_latex = ["source", "spread"]
    write_table(output_directory / "claims.csv", Claim._fields, rows, omitted_from_latex)
    header = [name.capitalize() for name in Claim._fields]
    markdown = f"# Claims\n\n{_MARKDOWN_PREAMBLE}\n{format_markdown_table(header, rows)}"
    write_text(output_directory / "claims.md", markdown)
