"""Last page of the Retrain dialog: the comparison of the old and new models."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTabWidget, QTreeWidget, QTreeWidgetItem, QWidget

from lightanomaly.datasets.clip import NORMAL
from lightanomaly.training.comparison import ClipDifference, ModelComparison, build_comparison_table
from lightanomaly.ui.formatting import capitalize_first
from lightanomaly.ui.incidents.clip_player import ClipPlayer
from lightanomaly.ui.retrain.progress_page import add_curve, create_plot, set_percent_axis
from lightanomaly.ui.theme import get_icon
from lightanomaly.ui.widgets.banner import Banner, MessageLevel
from lightanomaly.ui.widgets.controls import (
    add_tab,
    create_hbox,
    create_table,
    create_vbox,
    wrap_in_card,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.text import Label, escape_tooltip, format_count
from lightanomaly.vision.kinds import format_kind

_BANNER_LEVELS: dict[str, MessageLevel] = {
    "better": "good",
    "deaf": "error",
    "loud": "error",
    "worse": "warning",
}
_PRE_ROLL_S = 3.0
"""Playback starts this long before the time at which the models differ."""


class ResultPage(QWidget):
    """Shows the recommendation, metrics and ROC curves, and plays the clips on which the models differ."""

    def __init__(self) -> None:
        super().__init__()
        self.recommendation_banner, self.warning_banner = Banner(), Banner()
        self._method_label = Label(role="muted", wrap=True)
        self.metrics_table, self.confusion_table = _create_metrics_table(), _create_metrics_table()
        plot = create_plot("Normal clips that alarm", "Events caught")
        for axis in ("left", "bottom"):
            set_percent_axis(plot, axis)
        self.old_roc, self.new_roc = add_curve(plot, "muted"), add_curve(plot, "good")
        dashed_pen = self.old_roc.opts["pen"]
        dashed_pen.setStyle(Qt.PenStyle.DashLine)
        self.old_roc.setPen(dashed_pen)
        legend = create_hbox(
            Label("ROC", "section"), None, Label("- - Old", "muted"), Label("— New", "good"), spacing=14
        )
        self._roc_card = wrap_in_card(create_vbox(legend, plot, margin=12, stretch_item=plot))
        self._roc_card.setFixedWidth(380)
        self._confusion_panel = wrap_in_widget(
            create_vbox(Label("Confusion matrix: clips, old → new", "section"), self.confusion_table)
        )
        tables = create_vbox(self.metrics_table, self._confusion_panel, spacing=12)
        summary = create_hbox(tables, self._roc_card, spacing=14, stretch_item=tables)

        self.differences_table = create_table("Clip", "Label", "Old", "New")
        self.differences_table.header().setStretchLastSection(False)
        self.differences_table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.differences_table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.differences_table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.differences_table.currentItemChanged.connect(self._play_clip)
        self.player = ClipPlayer("Choose a clip to play it")
        self.player.failed.connect(self.player.view.set_placeholder)
        self.player.setMinimumWidth(500)
        self._differences: list[ClipDifference] = []

        self.tabs = QTabWidget()
        add_tab(
            self.tabs,
            "Old against new",
            wrap_in_widget(create_vbox(summary, self._method_label, stretch_item=summary)),
        )
        add_tab(
            self.tabs,
            "",
            wrap_in_widget(
                create_hbox(
                    self.differences_table, self.player, spacing=14, stretch_item=self.differences_table
                )
            ),
        )
        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.setLayout(
            create_vbox(self.recommendation_banner, self.warning_banner, self.tabs, stretch_item=self.tabs)
        )

    def show_result(self, comparison: ModelComparison, warnings: list[str]) -> None:
        """Display a comparison and the first three warnings of the training run."""
        recommendation = "Use the new model." if comparison.recommended == "new" else "Keep the old model."
        self.recommendation_banner.show_message(
            f"{recommendation} {comparison.reason}", _BANNER_LEVELS.get(comparison.finding, "info")
        )
        self.warning_banner.show_message("\n".join(warnings[:3]), "warning")
        _fill_table(self.metrics_table, ("", "Old", "New"), build_comparison_table(comparison).rows)
        old, new = comparison.old, comparison.new
        self._confusion_panel.setVisible(bool(old))
        self._roc_card.setVisible(bool(old and old["roc"]))
        method_text = (
            "Stored events show whether the model still detects events that this folder does not contain."
        )
        if old and new:
            self._show_confusion(old["confusion"], new["confusion"])
            for curve, metrics in ((self.old_roc, old), (self.new_roc, new)):
                curve.setData(*np.array(metrics["roc"]).reshape(-1, 2).T)
            sample_text = (
                f"{format_count(old['clips'], 'clip')} in {format_count(comparison.groups, 'group')}"
            )
            method_text = f"Tested on {sample_text}, each held out from training in turn. {method_text}"
        self._method_label.setText(method_text)
        self._show_differences(comparison.differences)
        self.tabs.setCurrentIndex(0)

    def _show_confusion(self, old: dict[str, dict[str, int]], new: dict[str, dict[str, int]]) -> None:
        kinds = {kind for matrix in (old, new) for label, cells in matrix.items() for kind in (label, *cells)}
        ordered_kinds = [NORMAL, *sorted(kinds - {NORMAL})]
        rows = [
            (
                format_kind(label),
                *(f"{old[label].get(kind, 0)} → {new[label].get(kind, 0)}" for kind in ordered_kinds),
            )
            for label in ordered_kinds
            if label in old
        ]
        _fill_table(
            self.confusion_table,
            ("Labelled", "No alarm", *(f"{format_kind(k)} alarm" for k in ordered_kinds[1:])),
            rows,
        )

    def _show_differences(self, differences: list[ClipDifference]) -> None:
        self.differences_table.clear()
        self._differences = differences
        for difference in differences:
            cells = [
                Path(difference.path).name,
                format_kind(difference.label),
                capitalize_first(difference.old),
                capitalize_first(difference.new),
            ]
            item = QTreeWidgetItem(self.differences_table, cells)
            item.setToolTip(0, escape_tooltip(difference.path))
            item.setIcon(
                3, get_icon("check", "good") if difference.better == "new" else get_icon("warning", "warning")
            )
        self.tabs.setTabText(1, f"Clips where they differ ({len(differences)})")
        self.tabs.setTabEnabled(1, bool(differences))

    def _on_tab_changed(self, tab_index: int) -> None:
        self.player.stop()
        if tab_index == 1 and (
            item := self.differences_table.currentItem() or self.differences_table.topLevelItem(0)
        ):
            self.differences_table.setCurrentItem(item)
            self._play_clip(item)

    def _play_clip(self, item: QTreeWidgetItem | None) -> None:
        if item:
            difference = self._differences[self.differences_table.indexOfTopLevelItem(item)]
            self.player.view.set_image(None)
            self.player.open_clip(Path(difference.path), difference.at_s - _PRE_ROLL_S)


def _create_metrics_table() -> QTreeWidget:
    result = create_table("")
    result.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
    result.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    result.header().setStretchLastSection(False)
    result.header().setDefaultSectionSize(125)
    return result


def _fill_table(widget: QTreeWidget, headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    widget.clear()
    widget.setColumnCount(len(headings))
    widget.setHeaderLabels(headings)
    widget.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    widget.addTopLevelItems([QTreeWidgetItem(cells) for cells in rows])
