"""The styles, paragraphs, tables and page template that all PDF documents share."""

import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Paragraph, SimpleDocTemplate, Table

from lightanomaly import __version__
from lightanomaly.export.shaped_paragraph import EAST_ASIAN_FONTS, JOINERS, ShapedParagraph, needs_shaping
from lightanomaly.incidents.models import Incident, Note
from lightanomaly.review.event_list import EventListItem
from lightanomaly.settings.paths import get_resources_directory
from lightanomaly.utils.timecode import format_time
from lightanomaly.video.file.metadata import to_display_text

_MAX_NAMED_FILE_COUNT = 20
_MARGIN_PT, CONTENT_WIDTH_PT = 36, A4[0] - 72 - 12
"""The content width excludes both margins and the 6 pt padding on each side of a ReportLab frame."""
_ROWS_PER_TABLE = 40
"""Longer tables are split, because layout time is quadratic in the row count."""
_TEXT_COLOR, MUTED_COLOR, _LINE_COLOR, BACKGROUND_COLOR = (
    colors.HexColor(code) for code in ("#151b23", "#5b6776", "#d5dae1", "#eef1f5")
)
_BODY_STYLE = ParagraphStyle(
    "body", fontName="Inter-Regular", fontSize=8.5, leading=11.5, textColor=_TEXT_COLOR
)
SMALL_STYLE = ParagraphStyle("small", _BODY_STYLE, fontSize=7.5, leading=10, textColor=MUTED_COLOR)
BOLD_STYLE = ParagraphStyle("bold", _BODY_STYLE, fontName="Inter-SemiBold")
_HEADER_STYLE = ParagraphStyle("head", SMALL_STYLE, fontName="Inter-SemiBold")
SECTION_STYLE = ParagraphStyle("section", BOLD_STYLE, fontSize=13, leading=17, spaceBefore=18, spaceAfter=3)
TITLE_STYLE = ParagraphStyle("title", BOLD_STYLE, fontSize=22, leading=28)
VERDICT_LABELS = {"real": "Genuine", "false": "False alarm", "unsure": "Unsure", None: "Not classified"}
HASH_STYLE = ParagraphStyle("hash", _BODY_STYLE, fontName="Courier", fontSize=6.8)
_MAX_PARAGRAPH_LENGTH = 1500
"""A `ShapedParagraph` cannot continue on the next page."""


@cache
def load_fonts() -> None:
    for name in ("Inter-Regular", "Inter-SemiBold"):
        registerFont(TTFont(name, str(get_resources_directory() / "fonts" / f"{name}.ttf")))
    for name in EAST_ASIAN_FONTS:
        registerFont(UnicodeCIDFont(name))


def create_paragraph(text: object, style: ParagraphStyle = _BODY_STYLE) -> Flowable:
    printable_text = "".join(
        character if character.isprintable() or character in JOINERS else " "
        for character in to_display_text(text)
    )
    if needs_shaping(printable_text, style.fontName):
        return ShapedParagraph(printable_text, style)
    markup = escape(printable_text)
    for name, script in EAST_ASIAN_FONTS.items():
        markup = re.sub(script, rf'<font name="{name}">\g<0></font>', markup)
    return Paragraph(markup, style)


def format_delay(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else format_time(seconds, 0)


def iter_tables(
    headings: Sequence[str], column_weights: Sequence[float], rows: Sequence[Sequence[Any]]
) -> Iterator[Table]:
    style: list[Any] = [
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LINEBELOW", (0, 0), (-1, -1), 0.5, _LINE_COLOR),
        ("BACKGROUND", (0, 0), (-1, 0), BACKGROUND_COLOR),
        ("LEFTPADDING", (0, 0), (-1, -1), 4),
        ("RIGHTPADDING", (0, 0), (-1, -1), 2),
    ]
    for start in range(0, len(rows), _ROWS_PER_TABLE):
        cells = [
            [create_paragraph(cell) if isinstance(cell, str | int) else cell for cell in row]
            for row in rows[start : start + _ROWS_PER_TABLE]
        ]
        yield Table(
            [[create_paragraph(heading, _HEADER_STYLE) for heading in headings], *cells],
            [CONTENT_WIDTH_PT * weight / sum(column_weights) for weight in column_weights],
            style=style,
            repeatRows=1,
            spaceBefore=7,
        )


def iter_text_paragraphs(text: str) -> Iterator[Flowable]:
    """Yield paragraphs for text of any length, keeping its line breaks."""
    for line in text.splitlines():
        yield from map(create_paragraph, textwrap.wrap(line, _MAX_PARAGRAPH_LENGTH))


def create_field_table(fields: dict[str, str]) -> Table:
    """Return a two-column table of labels and values."""
    rows = [
        [create_paragraph(label, _HEADER_STYLE), create_paragraph(value)] for label, value in fields.items()
    ]
    style: list[Any] = [
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LEFTPADDING", (0, 0), (-1, -1), 0),
        ("BOTTOMPADDING", (0, 0), (-1, -1), 1),
    ]
    return Table(rows, [76, CONTENT_WIDTH_PT - 76], style=style)


def create_note_cell(item: EventListItem, max_length: int) -> list[Flowable]:
    """Return an event's notes with their authors, truncated to about `max_length` characters in all."""
    notes = item.event.list_notes() if isinstance(item.event, Incident) else [Note(item.event.note)]
    cell: list[Flowable] = []
    for index, note in enumerate(notes):
        if max_length <= 0:
            return [*cell, create_paragraph(f"… and {len(notes) - index} more", SMALL_STYLE)]
        if note.header:
            cell.append(create_paragraph(note.format_attribution(), SMALL_STYLE))
        cell.append(create_paragraph(note.text[:max_length] + "…" * (len(note.text) > max_length)))
        max_length -= len(note.text) + 80  # The constant bounds the height of many short notes.
    return cell


def build_pdf(title: str, story: list[Flowable], footer_text: str) -> bytes:
    """Lay `story` out on numbered A4 pages. `footer_text` must not need shaping."""
    footer = f"LightAnomaly {__version__}   ·   {footer_text}"

    def draw_footer(canvas: Any, document: Any) -> None:
        canvas.setFont("Inter-Regular", 7)
        canvas.setFillColor(MUTED_COLOR)
        canvas.drawString(_MARGIN_PT + 6, 24, footer)
        canvas.drawRightString(A4[0] - _MARGIN_PT - 6, 24, f"Page {document.page}")

    margins: dict[str, Any] = dict.fromkeys(
        ("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN_PT
    )
    document = SimpleDocTemplate(
        pdf := io.BytesIO(), pagesize=A4, title=title, author="LightAnomaly", **margins
    )
    document.build(story, draw_footer, draw_footer)
    return pdf.getvalue()
