"""Second page of the Retrain dialog: training progress, with loss and accuracy curves."""

import pyqtgraph as pg
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from lightanomaly.training.progress import TrainingProgress
from lightanomaly.ui.formatting import capitalize_first, format_minutes
from lightanomaly.ui.theme import get_color, get_kind_color
from lightanomaly.ui.widgets.controls import create_hbox, create_vbox, wrap_in_card
from lightanomaly.ui.widgets.score_plot import apply_plot_style
from lightanomaly.ui.widgets.text import ElidedLabel, Label
from lightanomaly.vision.kinds import format_kind

_STAGE_TITLES = {"reading": "Watching the videos", "comparing": "Testing old against new"}
_HINT_TEXT = "The cameras are watched as usual, and nothing changes until you accept the result."


def create_plot(x_label: str, y_label: str = "") -> pg.PlotWidget:
    """Return a themed plot with the given axis labels."""
    plot = pg.PlotWidget()
    apply_plot_style(plot)
    for axis, text in (("bottom", x_label), ("left", y_label)):
        plot.getAxis(axis).enableAutoSIPrefix(False)
        if text:
            plot.setLabel(axis, text)
    return plot


def add_curve(plot: pg.PlotWidget, color_name: str) -> pg.PlotCurveItem:
    """Add an empty curve to the plot and return it."""
    curve = pg.PlotCurveItem(
        pen=pg.mkPen(get_color(color_name), width=2 * plot.devicePixelRatioF()), antialias=True
    )
    plot.addItem(curve)
    return curve


def set_percent_axis(plot: pg.PlotWidget, axis: str) -> None:
    """Fix the "left" or "bottom" axis to the range 0 to 1, labeled in percent."""
    (plot.setYRange if axis == "left" else plot.setXRange)(0, 1, padding=0.06)
    plot.getAxis(axis).setTicks([[(0, "0"), (0.5, "50%"), (1, "100%")]])


class ProgressPage(QWidget):
    """Shows the current stage, the remaining time and each kind's training curves."""

    def __init__(self) -> None:
        super().__init__()
        self.stage_label, self.remaining_label = Label(role="heading"), Label(role="muted")
        self.progress_bar = QProgressBar(maximum=1000, textVisible=False)
        self._history_by_kind: dict[str, list[TrainingProgress]] = {}
        self.curves: dict[str, tuple[pg.PlotCurveItem, ...]] = {}
        """The (loss, accuracy) curves by kind."""
        self._plots = loss, accuracy = create_plot("Round"), create_plot("Round")
        set_percent_axis(accuracy, "left")
        loss.setYRange(0, 1)
        self._legend = create_hbox(spacing=14)
        plots = create_hbox(
            _create_plot_card("Loss", "Lower is better", loss),
            _create_plot_card("Accuracy", "On what it learns from. The real test follows", accuracy),
            spacing=12,
        )
        top, note = (
            create_hbox(self.stage_label, None, self.remaining_label),
            create_hbox(Label(_HINT_TEXT, "muted"), None, self._legend),
        )
        self.setLayout(create_vbox(top, self.progress_bar, note, 4, plots, spacing=10, stretch_item=plots))

    def reset_progress(self) -> None:
        """Clear the progress bar and curves for a new run."""
        self._history_by_kind = {kind: [] for kind in self.curves}
        self.show_progress(TrainingProgress("starting", 0.0, None))

    def show_progress(self, progress: TrainingProgress) -> None:
        """Display one progress update."""
        self.stage_label.setText(f"{_STAGE_TITLES.get(progress.stage, capitalize_first(progress.stage))}…")
        self.progress_bar.setValue(round(1000 * progress.fraction))
        remaining_text = ""
        if (remaining_s := progress.remaining_s) is not None:
            remaining_text = (
                format_minutes(remaining_s) if remaining_s > 55 else f"{5 * (int(remaining_s) // 5 + 1)} s"
            )
        self.remaining_label.setText(
            f"{progress.fraction:.0%}" + f", about {remaining_text} left" * bool(remaining_text)
        )
        if progress.loss is not None:
            self._history_by_kind.setdefault(progress.stage.partition(": ")[2], []).append(progress)
        for kind, history in self._history_by_kind.items():
            loss, accuracy = self.curves.get(kind) or self._add_curves(kind)
            epochs = [sample.epoch for sample in history]
            loss.setData(epochs, [sample.loss for sample in history])
            accuracy.setData(epochs, [sample.accuracy for sample in history])
        losses = [sample.loss or 0 for history in self._history_by_kind.values() for sample in history]
        self._plots[0].setYRange(0, max([0.5, *losses]))

    def _add_curves(self, kind: str) -> tuple[pg.PlotCurveItem, ...]:
        color_name = get_kind_color(kind).name()
        self._legend.addWidget(name := ElidedLabel(f"— {format_kind(kind)}"))
        name.setStyleSheet(f"color: {color_name}")
        self.curves[kind] = tuple(add_curve(plot, color_name) for plot in self._plots)
        return self.curves[kind]


def _create_plot_card(title: str, note: str, plot: pg.PlotWidget) -> QFrame:
    return wrap_in_card(
        create_vbox(
            create_hbox(Label(title, "section"), Label(note, "muted"), None),
            plot,
            margin=12,
            stretch_item=plot,
        )
    )
