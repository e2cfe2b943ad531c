"""Colors, fonts, icons and the style sheet."""

import zlib
from functools import cache, lru_cache
from string import Template

from PySide6.QtCore import QByteArray, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QWidget

from lightanomaly.settings.paths import get_resources_directory
from lightanomaly.vision.kinds import get_kind_spec

COLORS = {
    "black": "#07090c",
    "window": "#0e1218",
    "field": "#11161d",
    "panel": "#151b23",
    "raised": "#1e2630",
    "hover": "#283240",
    "selected": "#1d3553",
    "line": "#242d39",
    "edge": "#344050",
    "text": "#e6ebf1",
    "muted": "#9aa7b6",
    "faint": "#657283",
    "accent": "#4da3ff",
    "accent_fill": "#1f6fd0",
    "good": "#4cc38a",
    "warning": "#f2b53c",
    "alarm": "#ff4048",
    "alarm_fill": "#c21f27",
    "alarm_text": "#ff8b90",
}

_FALLBACK_KIND_COLORS = ("#8fd6e1", "#b9d97a", "#d9b99b", "#c3cbd6")


def get_color(name: str, alpha: int = 255) -> QColor:
    """Return the color for a key of `COLORS`, or for any name that QColor accepts."""
    result = QColor(COLORS.get(name, name))
    result.setAlpha(alpha)
    return result


def get_kind_color(kind: str) -> QColor:
    """Return the color of a kind. A custom kind gets a stable color from the hash of its name."""
    fallback = _FALLBACK_KIND_COLORS[zlib.crc32(kind.encode()) % len(_FALLBACK_KIND_COLORS)]
    return QColor(get_kind_spec(kind).color or fallback)


def create_font(size_px: int = 13, bold: bool = False) -> QFont:
    """Return the application font at `size_px`."""
    result = QFont(QGuiApplication.font())
    result.setPixelSize(size_px)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    # Tabular digits, so that clocks and scores do not jitter.
    result.setFeature(QFont.Tag("tnum"), 1)
    return result


@lru_cache(maxsize=256)
def render_icon(name: str, color_name: str, size_px: int, pixel_ratio: float) -> QPixmap:
    """Render an SVG from resources/icons in one color, at `size_px` logical pixels."""
    svg = (get_resources_directory() / "icons" / f"{name}.svg").read_bytes()
    pixmap = QPixmap(round(size_px * pixel_ratio), round(size_px * pixel_ratio))
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        colored_svg = QByteArray(svg.replace(b"currentColor", get_color(color_name).name().encode()))
        QSvgRenderer(colored_svg).render(painter, QRectF(pixmap.rect()))
    pixmap.setDevicePixelRatio(pixel_ratio)
    return pixmap


@cache
def get_icon(name: str, color_name: str = "text") -> QIcon:
    """Return a cached single-color icon with a disabled variant."""
    result = QIcon(render_icon(name, color_name, 96, 1.0))
    result.addPixmap(render_icon(name, "faint", 96, 1.0), QIcon.Mode.Disabled)
    return result


def load_app_icon() -> QIcon:
    """Return the application icon."""
    return QIcon(str(get_resources_directory() / "icons" / "app.png"))


def set_style_role(widget: QWidget, role: str, property_name: str = "role") -> None:
    """Set a property that the style sheet selects on, and repolish the widget only if it changed."""
    if widget.property(property_name) != role:
        widget.setProperty(property_name, role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def apply_theme(app: QApplication) -> None:
    """Install the dark palette, fonts and style sheet. Idempotent."""
    if app.styleSheet():
        return
    app.setStyle("Fusion")
    app.styleHints().setColorScheme(Qt.ColorScheme.Dark)
    for path in (get_resources_directory() / "fonts").glob("*.otf"):
        QFontDatabase.addApplicationFont(str(path))
    default_font = QFont("Inter")
    default_font.setPixelSize(13)
    default_font.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
    app.setFont(default_font)
    app.setPalette(_create_palette())
    app.setWindowIcon(load_app_icon())
    style_template = Template((get_resources_directory() / "style.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(
        style_template.substitute(COLORS, icons=(get_resources_directory() / "icons").as_posix())
    )


def _create_palette() -> QPalette:
    palette = QPalette(get_color("raised"), get_color("window"))
    role = QPalette.ColorRole
    for name, roles in {
        "text": (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText),
        "field": (role.Base,),
        "panel": (role.AlternateBase,),
        "raised": (role.ToolTipBase,),
        "accent_fill": (role.Highlight, role.Accent),
        "accent": (role.Link,),
        "faint": (role.PlaceholderText,),
    }.items():
        for color_role in roles:
            palette.setColor(color_role, get_color(name))
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, get_color("faint"))
    return palette
