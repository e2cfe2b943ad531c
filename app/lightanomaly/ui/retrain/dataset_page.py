"""First page of the Retrain dialog: the dataset's classes, label assignments and validation issues."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QFrame, QGridLayout, QScrollArea, QStackedWidget, QWidget

from lightanomaly.datasets.clip import ABNORMAL, NORMAL
from lightanomaly.datasets.directory_layout import SKIP_LABEL, ClassName
from lightanomaly.datasets.issues import ValidationIssue
from lightanomaly.datasets.validation import DatasetReport, LongEventPolicy
from lightanomaly.training.heads.dataset_checks import validate_fine_tuning_dataset
from lightanomaly.ui.theme import render_icon
from lightanomaly.ui.widgets.banner import Banner, MessageLevel
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_vbox,
    wrap_in_card,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import choose_directory
from lightanomaly.ui.widgets.frame_view import FrameView
from lightanomaly.ui.widgets.text import ElidedLabel, Label, format_count, set_accessible_description
from lightanomaly.ui.workers import BackgroundWorker, is_cancelled, run_in_background
from lightanomaly.utils.errors import UserError
from lightanomaly.vision.detections import Image
from lightanomaly.vision.kinds import MODEL_KINDS, format_kind

SamplesByLabel = dict[str, list[Image]]

_BANNER_LEVELS: dict[str, MessageLevel] = {"error": "error", "question": "error", "warning": "warning"}
_MAX_LISTED_COUNT = 20
"""Limit on the issues listed, and on the classes that get previews."""
_LABEL_TITLES = {NORMAL: "Normal: no alarm", ABNORMAL: "Abnormal: any event", SKIP_LABEL: "Leave out"}
_HELP_TEXT = (
    "Put everyday videos in a folder named normal, and events in folders such as fall or violence. "
    "A folder with a new name, such as climbing, teaches a new alarm type.\n\n"
    "Normal footage alone is enough to lower false alarms."
)
_ONLY_NORMAL_TEXT = (
    "This is all normal footage. It lowers false alarms, and can teach a camera what is usual."
)


class DatasetPage(QWidget):
    """Validates the selected directory on a worker thread, and collects the user's label overrides."""

    changed = Signal()
    """Emitted when validation starts or finishes."""

    def __init__(self) -> None:
        super().__init__()
        self.directory: Path | None = None
        self.report: DatasetReport | None = None
        self.label_combos: dict[str, QComboBox] = {}
        self._label_overrides: dict[str, str] = {}
        self._long_event_policy: LongEventPolicy = "ask"
        self._worker: BackgroundWorker | None = None
        self._path_label = ElidedLabel("No folder chosen", "muted")
        choose_button = create_button(
            "Choose a folder…",
            lambda: choose_directory(self, "A labelled folder", self.open_directory),
            "folder",
        )
        self._title_label, self._text_label = (
            Label("Drop a labelled folder here", "heading"),
            Label(_HELP_TEXT, "muted", wrap=True),
        )
        icon_label = Label()
        icon_label.setPixmap(render_icon("folder", "faint", 56, self.devicePixelRatioF()))
        self._text_label.setFixedWidth(520)
        for label in (icon_label, self._title_label, self._text_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._message_card = wrap_in_card(
            create_vbox(
                None,
                icon_label,
                self._title_label,
                create_hbox(None, self._text_label, None),
                None,
                spacing=12,
            )
        )
        self._report_view = QScrollArea(widgetResizable=True)
        self._report_view.setFrameShape(QFrame.Shape.NoFrame)
        self._views = QStackedWidget()
        self._views.addWidget(self._message_card)
        self._views.addWidget(self._report_view)
        self._refresh_button = create_button("Look again", self._start_validation, "replay")
        self._refresh_button.hide()
        top = create_hbox(
            choose_button, self._path_label, self._refresh_button, spacing=12, stretch_item=self._path_label
        )
        self.setLayout(create_vbox(top, self._views, spacing=12, stretch_item=self._views))

    @property
    def is_ready(self) -> bool:
        """Whether the dataset has usable clips and no blocking issue."""
        return bool(self.report and self.report.is_ready and self.report.clips)

    @property
    def has_only_normal(self) -> bool:
        """Whether every class is normal and none is skipped, since a baseline uses the entire directory."""
        return self.report is not None and all(name.label == NORMAL for name in self.report.class_names)

    def build_arguments(self) -> list[str]:
        """Return the `lightanomaly train` arguments for the selected directory and answers."""
        classes = [f"--class={name}={label}" for name, label in self._label_overrides.items()]
        return [*classes, f"--long-events={self._long_event_policy}", "--", str(self.directory)]

    def open_directory(self, directory: Path) -> None:
        """Reset the answers and start validating `directory`."""
        self.directory, self._label_overrides, self._long_event_policy = directory.absolute(), {}, "ask"
        self._path_label.setText(str(self.directory))
        self._refresh_button.show()
        self._show_message("Looking at the videos…", "")
        self._start_validation()

    def stop(self) -> None:
        """Cancel a running validation."""
        if self._worker:
            self._worker.cancel()

    def _start_validation(self) -> None:
        assert self.directory
        self.stop()
        self.report = None
        self._report_view.setEnabled(False)
        run_validation = partial(
            _validate_directory, self.directory, dict(self._label_overrides), self._long_event_policy
        )
        self._worker = run_in_background(self, run_validation, self._show_report, self._on_validation_failed)
        self.changed.emit()

    def _on_validation_failed(self, error_message: str) -> None:
        self._label_overrides = {}
        self._show_message("This folder cannot be used as it is", error_message)

    def _show_message(self, title: str, text: str) -> None:
        self._title_label.setText(title)
        self._text_label.setText(text)
        self._views.setCurrentWidget(self._message_card)

    def _show_report(self, result: tuple[DatasetReport, SamplesByLabel]) -> None:
        self.report, samples = result
        issues = sorted(self.report.issues, key=lambda issue: issue.severity == "warning")
        banners: list[QWidget] = [self._create_issue_banner(issue) for issue in issues[:_MAX_LISTED_COUNT]]
        if hidden_count := len(issues[_MAX_LISTED_COUNT:]):
            banners.append(Label(f"And {format_count(hidden_count, 'more problem')}.", "muted"))
        if self.is_ready and self.has_only_normal:
            banners.insert(0, info_banner := Banner())
            info_banner.setParent(self)
            info_banner.show_message(_ONLY_NORMAL_TEXT, "good")
        classes = create_vbox(
            Label("What it will learn from", "section"), *_create_class_cards(self.report, samples), None
        )
        names = create_vbox(
            Label("How the names were understood", "section"), self._create_names_card(self.report), None
        )
        body = (
            create_hbox(classes, names, spacing=16, stretch_item=classes) if self.report.class_names else None
        )
        self._report_view.setWidget(wrap_in_widget(create_vbox(*banners, 4, body, None, spacing=6)))
        self._report_view.setEnabled(True)
        self._views.setCurrentWidget(self._report_view)
        self.changed.emit()

    def _create_issue_banner(self, issue: ValidationIssue) -> Banner:
        banner = Banner()
        banner.setParent(self)
        banner.show_message(f"{issue.message} {issue.remedy}", _BANNER_LEVELS[issue.severity])
        if issue.code == "long_event" and issue.severity == "question":
            banner.add_button("They are all event", partial(self._set_long_event_policy, "whole"))
            banner.add_button("Leave them out", partial(self._set_long_event_policy, "skip"))
        return banner

    def _set_long_event_policy(self, policy: LongEventPolicy) -> None:
        self._long_event_policy = policy
        self._start_validation()

    def _create_names_card(self, report: DatasetReport) -> QWidget:
        grid = QGridLayout()
        grid.setContentsMargins(12, 12, 12, 12)
        grid.setHorizontalSpacing(12)
        grid.setColumnStretch(0, 1)
        self.label_combos = {name.name: self._create_label_combo(name) for name in report.class_names}
        for row_index, name in enumerate(report.class_names):
            grid.addWidget(ElidedLabel(name.name), row_index, 0)
            grid.addWidget(Label(format_count(name.video_count, "video"), "muted"), row_index, 1)
            grid.addWidget(self.label_combos[name.name], row_index, 2)
        frame = wrap_in_card(grid)
        frame.setFixedWidth(440)
        return frame

    def _create_label_combo(self, name: ClassName) -> QComboBox:
        combo_box = QComboBox(placeholderText="Choose what it means…")
        combo_box.setFixedWidth(210)
        set_accessible_description(combo_box, f"What {name.name} means")
        derived_label = "-".join("".join(c if c.isalnum() else " " for c in name.name.casefold()).split())
        standard_labels = (NORMAL, *MODEL_KINDS, ABNORMAL)
        new_label = (
            name.label
            if name.label not in (*standard_labels, SKIP_LABEL, None)
            else None
            if name.origin == "known"
            else derived_label
        )
        for label in dict.fromkeys(filter(None, (*standard_labels, new_label, SKIP_LABEL))):
            text = format_kind(label) if label in standard_labels else f"New alarm type: {label}"
            combo_box.addItem(_LABEL_TITLES.get(label, text), label)
        combo_box.setCurrentIndex(combo_box.findData(name.label))
        combo_box.activated.connect(lambda: self._override_label(name.name, combo_box.currentData()))
        return combo_box

    def _override_label(self, name: str, label: str) -> None:
        self._label_overrides[name] = label
        self._start_validation()


def _validate_directory(
    directory: Path, label_overrides: dict[str, str], long_event_policy: LongEventPolicy
) -> tuple[DatasetReport, SamplesByLabel]:
    """Validate the dataset and decode its previews. Runs on a worker thread."""

    def raise_if_canceled(_: float) -> None:
        if is_cancelled():
            raise UserError("Cancelled")

    report = validate_fine_tuning_dataset(
        [directory], label_overrides, long_event_policy, on_progress=raise_if_canceled
    )
    samples = {}
    for summary in report.class_summaries[:_MAX_LISTED_COUNT]:
        raise_if_canceled(1)
        samples[summary.label] = [sg3i for _, sg3i in report.sample_sg3is(summary.label)]
    return report, samples


def _create_class_cards(report: DatasetReport, samples: SamplesByLabel) -> list[QWidget]:
    card_widgets: list[QWidget] = []
    for summary in report.class_summaries:
        size = f"{format_count(summary.clip_count, 'clip')}, {summary.minutes:.1f} min"
        text_column = create_vbox(
            None,
            ElidedLabel(format_kind(summary.label), "heading"),
            Label(size),
            Label(format_count(summary.group_count, "group"), "muted"),
            None,
            spacing=2,
        )
        views = []
        for sg3i in samples.get(summary.label, ()):
            views.append(view := FrameView())
            view.setFixedSize(120, 84)
            view.set_image(sg3i)
            set_accessible_description(
                view, "An SG3I: three moments in one picture, so that what moves has colour"
            )
        card_widgets.append(
            wrap_in_card(create_hbox(text_column, *views, margin=10, stretch_item=text_column))
        )
    return card_widgets
