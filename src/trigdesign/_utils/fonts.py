"""Selection of installed fonts for the characters that Matplotlib's default font lacks."""

import warnings
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

#: Matplotlib ships this font, so figures look the same on every machine.
DEFAULT_FONT_FAMILY = "DejaVu Sans"
# Matplotlib's placeholder font, which maps every character to a box.
_PLACEHOLDER_FAMILY_PREFIX = "Last Resort"


class MissingFontWarning(UserWarning):
    """A figure has characters that no installed font can draw."""


def assign_fallback_fonts(figure: Figure) -> None:
    """Give the texts of `figure` installed fonts for any characters that the default one lacks.

    A `MissingFontWarning` names the characters that no font has.
    """
    default_font = font_manager.get_font(font_manager.findfont(DEFAULT_FONT_FAMILY))
    texts = figure.findobj(Text)
    characters = {character for text in texts for character in text.get_text()}
    missing = set(filter(str.isprintable, characters - _select_supported(default_font, characters)))
    if not missing:
        return
    families = [DEFAULT_FONT_FAMILY]
    for path, font in _open_installed_fonts():
        if supported := _select_supported(font, missing):
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            missing -= supported
        if not missing:
            break
    for text in texts:
        text.set_fontfamily(families)
    if missing:
        warnings.warn(
            f"no installed font has the characters {''.join(sorted(missing))!r}, so the figure "
            "shows boxes for them; install a font for that script, such as one of the Noto "
            "family, and draw the figure again",
            MissingFontWarning,
            stacklevel=2,
        )


def _select_supported(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}


def _open_installed_fonts() -> list[tuple[str, FT2Font]]:
    """Return the path and face of each scalable font, with regular sans-serif faces first.

    The system is searched, since Matplotlib's cached list lacks fonts that were installed later.
    """
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # FreeType cannot read every font file.
            font = FT2Font(path)
            if font.scalable and not font.family_name.startswith(_PLACEHOLDER_FAMILY_PREFIX):
                fonts.append((path, font))
    return sorted(
        fonts, key=lambda item: (bool(item[1].style_flags), "Sans" not in item[1].family_name)
    )
