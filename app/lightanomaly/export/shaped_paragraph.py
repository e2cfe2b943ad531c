"""A ReportLab paragraph for scripts that need shaping, another font or right-to-left order.

HarfBuzz shapes the text, and its glyphs are drawn as outlines. An invisible text layer keeps it searchable.
"""

import re
import unicodedata
from functools import cache
from itertools import groupby
from typing import Any, Final, NamedTuple

import uharfbuzz
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable

from lightanomaly.export.bidi import reorder_runs, resolve_levels
from lightanomaly.settings.paths import get_resources_directory

# PDF viewers supply these CID fonts.
EAST_ASIAN_FONTS = {
    "HYGothic-Medium": "[\uac00-\ud7af]+",
    "STSong-Light": "[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]+",
}
JOINERS = "\u200c\u200d"
_INVISIBLE_TEXT_MODE: Final = 3
_NONZERO_WINDING_FILL: Final = 1


class _Run(NamedTuple):
    """Text of one font and direction. `glyphs` holds glyph IDs with their positions in points."""

    text: str
    font_name: str
    is_right_to_left: bool
    glyphs: list[tuple[int, float, float]]
    width_pt: float


@cache
def _load_fonts() -> dict[str, Any]:
    paths = sorted((get_resources_directory() / "fonts").glob("*.ttf"))
    return {path.stem: uharfbuzz.Font(uharfbuzz.Face(path.read_bytes())) for path in paths}


@cache
def _register_font(name: str) -> None:
    registerFont(TTFont(name, str(get_resources_directory() / "fonts" / f"{name}.ttf")))


@cache
def _find_font(character: str, preferred_name: str) -> str | None:
    fonts = _load_fonts()
    if preferred_name in fonts and fonts[preferred_name].get_nominal_glyph(ord(character)):
        return preferred_name
    names = [name for name, pattern in EAST_ASIAN_FONTS.items() if re.match(pattern, character)]
    names += [name for name, font in fonts.items() if font.get_nominal_glyph(ord(character))]
    return next(iter(names), None)


def needs_shaping(text: str, font_name: str) -> bool:
    """Return whether `text` has a character that neither `font_name` nor an East Asian font has."""
    return not text.isascii() and any(
        _find_font(character, font_name) not in (font_name, *EAST_ASIAN_FONTS) for character in text
    )


def _is_cluster_continuation(character: str) -> bool:
    return character in JOINERS or unicodedata.category(character).startswith("M")


class ShapedParagraph(Flowable):
    """Wrapped, left-aligned text. A character that no font has is written as its code point."""

    def __init__(self, text: str, style: ParagraphStyle) -> None:
        super().__init__()
        self.style = style
        self._text = "".join(
            character
            if character in JOINERS or _find_font(character, style.fontName)
            else f"[U+{ord(character):04X}]"
            for character in " ".join(text.split())
        )
        self._levels = resolve_levels(self._text)[1]
        self._font_names: list[str] = []
        for character in self._text:
            # Marks, joiners and script-neutral punctuation stay in the font of the preceding letter.
            is_attached = _is_cluster_continuation(character) or not (
                character.isascii() or character.isalnum()
            )
            preferred_name = self._font_names[-1] if is_attached and self._font_names else style.fontName
            self._font_names.append(_find_font(character, preferred_name) or style.fontName)
        self._lines: list[list[_Run]] = []

    def wrap(self, available_width: float, available_height: float) -> tuple[float, float]:
        """Break the text at spaces, or between clusters where a word is wider than the line."""
        text, start, self._lines = self._text, 0, []
        while start < len(text):
            end = word_end = 0
            for index in range(start + 1, len(text) + 1):
                if index < len(text) and _is_cluster_continuation(text[index]):
                    continue
                if end and sum(run.width_pt for run in self._shape_line(start, index)) > available_width:
                    break
                end = index
                if index == len(text) or text[index] == " ":
                    word_end = index
            end = word_end or end
            self._lines.append(self._shape_line(start, end))
            start = end + text.startswith(" ", end)
        self.width, self.height = available_width, len(self._lines) * self.style.leading
        return self.width, self.height

    def getSpaceBefore(self) -> float:
        return float(self.style.spaceBefore)

    def getSpaceAfter(self) -> float:
        return float(self.style.spaceAfter)

    def draw(self) -> None:
        """Draw each line's runs from left to right."""
        self.canv.setFillColor(self.style.textColor)
        for index, runs in enumerate(self._lines):
            x, y = 0.0, self.height - index * self.style.leading - self.style.fontSize
            for run in runs:
                self._draw_run(run, x, y)
                x += run.width_pt

    def _shape_line(self, start: int, end: int) -> list[_Run]:
        runs = []
        for (level, font_name), indices in groupby(
            range(start, end), lambda index: (self._levels[index], self._font_names[index])
        ):
            text = "".join(self._text[index] for index in indices)
            runs.append((level, _shape_run(text, font_name, self.style.fontSize, bool(level % 2))))
        return reorder_runs(runs)

    def _draw_run(self, run: _Run, x: float, y: float) -> None:
        canvas, size_pt = self.canv, self.style.fontSize
        if run.font_name in EAST_ASIAN_FONTS:
            canvas.setFont(run.font_name, size_pt)
            canvas.drawString(x, y, run.text)
            return
        font = _load_fonts()[run.font_name]
        for glyph_id, x_offset, y_offset in run.glyphs:
            font.draw_glyph_with_pen(glyph_id, pen := _OutlinePen(canvas.beginPath()))
            if pen.position:
                canvas.saveState()
                canvas.translate(x + x_offset, y + y_offset)
                canvas.scale(size_pt / font.face.upem, size_pt / font.face.upem)
                canvas.drawPath(pen.path, stroke=0, fill=1, fillMode=_NONZERO_WINDING_FILL)
                canvas.restoreState()
        _register_font(run.font_name)
        canvas.saveState()
        text_layer = canvas.beginText(x, y)
        text_layer.setFont(run.font_name, size_pt)
        text_layer.setTextRenderMode(_INVISIBLE_TEXT_MODE)
        text_layer.setHorizScale(100 * run.width_pt / (stringWidth(run.text, run.font_name, size_pt) or 1))
        text_layer.textOut(run.text[::-1] if run.is_right_to_left else run.text)
        canvas.drawText(text_layer)
        canvas.restoreState()


def _shape_run(text: str, font_name: str, size_pt: float, is_right_to_left: bool) -> _Run:
    if font_name in EAST_ASIAN_FONTS:
        return _Run(text, font_name, False, [], stringWidth(text, font_name, size_pt))
    font, buffer = _load_fonts()[font_name], uharfbuzz.Buffer()
    buffer.add_str(text)
    buffer.guess_segment_properties()
    buffer.direction = "rtl" if is_right_to_left else "ltr"
    uharfbuzz.shape(font, buffer)
    scale, x, glyphs = size_pt / font.face.upem, 0, []
    for glyph, position in zip(buffer.glyph_infos, buffer.glyph_positions, strict=True):
        glyphs.append((glyph.codepoint, (x + position.x_offset) * scale, position.y_offset * scale))
        x += position.x_advance
    return _Run(text, font_name, is_right_to_left, glyphs, x * scale)


class _OutlinePen:
    """Appends a TrueType outline to a PDF path. The method names are those of the fontTools pen protocol."""

    def __init__(self, path: Any) -> None:
        self.path = path
        self.position: tuple[float, ...] = ()

    def moveTo(self, point: tuple[float, float]) -> None:
        self.path.moveTo(*point)
        self.position = point

    def lineTo(self, point: tuple[float, float]) -> None:
        self.path.lineTo(*point)
        self.position = point

    def curveTo(self, *points: tuple[float, float]) -> None:
        self.path.curveTo(*(coordinate for point in points for coordinate in point))
        self.position = points[-1]

    def qCurveTo(self, control: tuple[float, float], point: tuple[float, float]) -> None:
        """PDF has only cubic curves, so the degree is raised."""
        cubic_controls = [
            (end[axis] + 2 * control[axis]) / 3 for end in (self.position, point) for axis in (0, 1)
        ]
        self.path.curveTo(*cubic_controls, *point)
        self.position = point

    def closePath(self) -> None:
        self.path.close()
