"""Plot of each kind's score over time, with thresholds and alarms. Importing this module loads pyqtgraph."""

import html
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from lightanomaly.ui.theme import create_font, get_color, get_kind_color
from lightanomaly.ui.widgets.controls import create_vbox
from lightanomaly.vision.kinds import format_kind

_MARKER_SYMBOLS = ("o", "s", "d", "t1", "star", "x", "p", "+")
_MARKERS_PER_CURVE = 8


def apply_plot_style(plot: pg.PlotWidget) -> None:
    """Apply the theme to a pyqtgraph plot, and disable its mouse interaction and menu."""
    plot.setBackground(get_color("panel"))
    plot.setMenuEnabled(False)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    plot.setAcceptDrops(False)
    for axis_name in ("left", "bottom"):
        axis = plot.getAxis(axis_name)
        axis.setPen(get_color("edge"))
        axis.setTextPen(get_color("muted"))
        axis.setStyle(tickFont=create_font(11), tickLength=4, maxTickLevel=0)


class _TimeAxis(pg.AxisItem):
    """Bottom axis with a replaceable tick formatter."""

    def __init__(self, format_tick: Callable[[float], str]) -> None:
        super().__init__("bottom")
        self.format_tick = format_tick

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        return [self.format_tick(value) for value in values]


class _Legend(QWidget):
    """Legend that identifies each curve by marker shape as well as by color."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(22)
        self.entries: list[tuple[str, str, str]] = []
        self.has_threshold = self.has_dismissed_peaks = False

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(create_font(12))
            metrics, left = painter.fontMetrics(), 40
            for kind, symbol, text in self.entries:
                painter.save()
                painter.translate(left + 5, 11)
                painter.scale(9, 9)
                painter.fillPath(pg.graphicsItems.ScatterPlotItem.Symbols[symbol], get_kind_color(kind))
                painter.restore()
                painter.setPen(get_color("text"))
                painter.drawText(QRect(left + 15, 0, self.width(), 22), Qt.AlignmentFlag.AlignVCenter, text)
                left += metrics.horizontalAdvance(text) + 32
            start = self.width() - metrics.horizontalAdvance("Threshold") - 8
            if self.has_threshold and start - 26 > left:
                painter.setPen(QPen(get_color("muted"), 1, Qt.PenStyle.DashLine))
                painter.drawLine(QPointF(start - 26, 11.5), QPointF(start - 6, 11.5))
                painter.drawText(QRect(start, 0, 200, 22), Qt.AlignmentFlag.AlignVCenter, "Threshold")
            start -= metrics.horizontalAdvance("Checked and dismissed") + 44
            if self.has_dismissed_peaks and start - 16 > left:
                painter.setPen(QPen(get_color("muted"), 1.5))
                painter.drawEllipse(QPointF(start - 11, 11.5), 4.5, 4.5)
                painter.drawText(
                    QRect(start, 0, 200, 22), Qt.AlignmentFlag.AlignVCenter, "Checked and dismissed"
                )


class ScorePlot(QWidget):
    """Score curves with threshold and alarm lines. Times are in seconds.

    Items are hidden, never removed: the garbage collector could destroy a removed item on another thread.
    """

    def __init__(self, format_tick: Callable[[float], str] = "{:g} s".format) -> None:
        super().__init__()
        self._axis = _TimeAxis(format_tick)
        self.plot = pg.PlotWidget(axisItems={"bottom": self._axis})
        apply_plot_style(self.plot)
        self.plot.setYRange(0, 1, padding=0.08)
        self.plot.getAxis("left").setTicks([[(0, "0"), (0.5, "0.5"), (1, "1")]])
        self.plot.getAxis("left").setWidth(32)
        self.legend = _Legend()
        self.setLayout(create_vbox(self.legend, self.plot, spacing=0))
        self.curves: dict[str, pg.PlotCurveItem] = {}
        self.threshold_lines: dict[str, pg.InfiniteLine] = {}
        self.alarm_lines: list[pg.InfiniteLine] = []
        self._markers: dict[str, pg.ScatterPlotItem] = {}
        self._cursor = pg.InfiniteLine(pen=self._create_pen(get_color("text")))
        self._cursor.hide()
        self.plot.addItem(self._cursor)
        self.dismissed_markers = pg.ScatterPlotItem(
            size=11, brush=None, pen=self._create_pen(get_color("muted"), 2)
        )
        self.dismissed_markers.setZValue(1)
        self.plot.addItem(self.dismissed_markers)

    def set_tick_formatter(self, format_tick: Callable[[float], str]) -> None:
        """Set the function that formats the time axis labels."""
        self._axis.format_tick = format_tick
        self._axis.picture = None

    def set_time_range(self, start: float, end: float) -> None:
        """Set the visible range of the time axis."""
        self.plot.setXRange(start, end, padding=0)

    def set_cursor(self, time: float | None) -> None:
        """Move the playback cursor to `time`; None hides it."""
        self._cursor.setVisible(time is not None)
        self._cursor.setValue(time or 0)

    def set_scores(
        self,
        times: ArrayLike,
        scores: Mapping[str, ArrayLike],
        thresholds: Mapping[str, float],
        notes: Mapping[str, str] | None = None,
    ) -> None:
        """Replace the curves.

        Args:
            scores: One value per entry of `times`, by kind. NaN leaves a gap.
            notes: Text appended to a kind's name in the legend.
        """
        for kind in [*self.curves, *(kind for kind in scores if kind not in self.curves)]:
            if kind not in self.curves:
                self._create_items(kind)
            self.curves[kind].setVisible(kind in scores)
            self._markers[kind].setVisible(kind in scores)
            self.threshold_lines[kind].setVisible(kind in scores and kind in thresholds)
        x = np.asarray(times, float)
        (start, end), _ = self.plot.viewRange()
        spacing = (end - start) / _MARKERS_PER_CURVE
        entries = []
        for index, (kind, values) in enumerate(scores.items()):
            y = np.asarray(values, float)
            self.curves[kind].setData(x, y, connect="finite")
            # Markers are at fixed times, staggered by kind, so that they scroll with the curve.
            slots = np.floor(x / spacing + index / len(scores))
            marker_indices = np.flatnonzero((np.diff(slots) != 0) & np.isfinite(y[1:])) + 1
            self._markers[kind].setData(x[marker_indices], y[marker_indices])
            self.threshold_lines[kind].setValue(thresholds.get(kind, 0))
            note = (notes or {}).get(kind, "")
            entries.append((kind, self._markers[kind].opts["symbol"], f"{format_kind(kind)} {note}".strip()))
        if entries != self.legend.entries:
            self.legend.entries, self.legend.has_threshold = entries, bool(thresholds)
            self.legend.update()

    def set_dismissed_peaks(self, peaks: Sequence[tuple[float, float]]) -> None:
        """Draw a ring around each (time, score) peak that the verifier dismissed."""
        self.dismissed_markers.setData([time for time, _ in peaks], [score for _, score in peaks])
        if bool(peaks) != self.legend.has_dismissed_peaks:
            self.legend.has_dismissed_peaks = bool(peaks)
            self.legend.update()

    def set_alarms(self, alarms: Sequence[tuple[float, str]]) -> None:
        """Draw a labeled vertical line for each (time, kind) pair."""
        for line in self.alarm_lines[len(alarms) :]:
            line.hide()
        while len(self.alarm_lines) < len(alarms):
            line = pg.InfiniteLine(pen=self._create_pen(get_color("alarm"), 2))
            line.caption = pg.TextItem(color="white", fill=get_color("alarm_fill"), anchor=(1, 0))
            line.caption.setFont(create_font(11, bold=True))
            line.caption.setParentItem(line)
            line.kind = None
            self.plot.addItem(line)
            self.alarm_lines.append(line)
        for line, (time, kind) in zip(self.alarm_lines, alarms, strict=False):
            line.show()
            line.setValue(time)
            if line.kind != kind:
                line.kind = kind
                line.caption.setHtml(f'<span style="color:white">{html.escape(format_kind(kind))}</span>')
                # A vertical InfiniteLine is rotated by 90 degrees, so its local x axis points up.
                line.caption.setPos(1.06, 0)

    def _create_pen(self, color: QColor, width: int = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
        """Return a pen of `width` logical pixels; pyqtgraph measures pens in device pixels."""
        return pg.mkPen(color, width=width * self.devicePixelRatioF(), style=style)

    def _create_items(self, kind: str) -> None:
        color, symbol = get_kind_color(kind), _MARKER_SYMBOLS[len(self.curves) % len(_MARKER_SYMBOLS)]
        self.curves[kind] = pg.PlotCurveItem(pen=self._create_pen(color, 2), antialias=True)
        self._markers[kind] = pg.ScatterPlotItem(symbol=symbol, size=8, pen=None, brush=color)
        self.threshold_lines[kind] = pg.InfiniteLine(
            angle=0, pen=self._create_pen(color, 1, Qt.PenStyle.DashLine)
        )
        for items in (self.threshold_lines, self.curves, self._markers):
            self.plot.addItem(items[kind])
