"""The Incidents page: one filtered list of live incidents and scanned events."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QMenu, QWidget

from lightanomaly.incidents.models import Incident, IncidentFilter, Verdict
from lightanomaly.live.api.commands import SetVerdict
from lightanomaly.review.event_list import EventListItem, iter_event_items, list_filter_choices
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.formatting import VERDICT_LABELS, format_camera_name
from lightanomaly.ui.review.delete_confirmation import confirm_deletion
from lightanomaly.ui.review.event_list_view import (
    PAGE_SIZE,
    EventListView,
    format_item_time,
    format_item_title,
)
from lightanomaly.ui.review.export_dialog import export_event, export_event_list, export_incident
from lightanomaly.ui.review.report_dialog import ReportDialog, create_datetime_field, read_datetime_field
from lightanomaly.ui.review.service import get_review_service
from lightanomaly.ui.review.verdict_bar import VerdictBar
from lightanomaly.ui.theme import set_style_role
from lightanomaly.ui.widgets.controls import (
    add_shortcut,
    create_button,
    create_hbox,
    create_icon_button,
    create_vbox,
    wrap_in_card,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.dialogs import open_dialog
from lightanomaly.ui.widgets.text import ElidedLabel, Label, set_accessible_description
from lightanomaly.ui.workers import BackgroundWorker, run_in_background
from lightanomaly.vision.kinds import format_kind

_POLL_INTERVAL_MS = 500
_TIME_FILTER_HOURS = {
    "Any time": 0,
    "Last hour": 1,
    "Last 12 hours": 12,
    "Last 24 hours": 24,
    "Last 7 days": 168,
}
_CUSTOM_RANGE_LABEL = "Between…"


class _QueryResult(NamedTuple):
    """Result of one background query."""

    first_page: list[EventListItem]
    remaining_items: Iterator[EventListItem] | None
    total_count: int | None
    """None if the results include incidents of other nodes, which cannot be counted."""


class EventsPage(QWidget):
    """Filter bar, card grid and actions. Reloads while visible whenever a store's revision changes."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context, self.service = context, get_review_service(context)
        self._load_worker: BackgroundWorker | None = None
        self._revisions: object = None
        self.camera_filter, self.kind_filter, self.time_filter, self.verdict_filter = (
            QComboBox() for _ in range(4)
        )
        self._set_filter_options(self.camera_filter, "All cameras", {})
        self._set_filter_options(self.kind_filter, "All alarm types", {})
        self._set_filter_options(
            self.verdict_filter, "Any outcome", dict([("none", "No outcome"), *VERDICT_LABELS.items()])
        )
        self.time_filter.addItems([*_TIME_FILTER_HOURS, _CUSTOM_RANGE_LABEL])
        now = datetime.now().timestamp()
        self.since_field, self.until_field = (
            create_datetime_field(now - 24 * 3600),
            create_datetime_field(now + 60),
        )
        self._custom_range_widget = wrap_in_widget(
            create_hbox(self.since_field, Label("to", "muted"), self.until_field, spacing=6)
        )
        for combo_box, name in (
            (self.camera_filter, "Camera"),
            (self.kind_filter, "Alarm type"),
            (self.time_filter, "Time"),
            (self.verdict_filter, "Outcome"),
        ):
            set_accessible_description(combo_box, name)
            combo_box.setFixedWidth(170 if combo_box is self.camera_filter else 132)
            combo_box.currentIndexChanged.connect(self._on_filter_changed)
        for field in (self.since_field, self.until_field):
            field.dateTimeChanged.connect(self._on_filter_changed)
        self.count_label = ElidedLabel(role="muted")
        self.list_view = EventListView(self.service, is_grid=True)
        self.list_view.doubleClicked.connect(self._open_selected)
        self.list_view.selectionModel().selectionChanged.connect(self._refresh_selection)
        self.selection_label = ElidedLabel()
        self.verdict_bar = VerdictBar()
        self.verdict_bar.verdict_selected.connect(self._set_verdict)
        self.open_button, self.export_button = (
            create_button("Open", self._open_selected, "play"),
            create_button("Export clip…", self._export_selected, "export"),
        )
        self.delete_button = create_icon_button("delete", "Delete (Delete)", self._delete_selected)
        for keys, control in (
            (("Return", "Enter"), self.open_button),
            ("E", self.export_button),
            ("Delete", self.delete_button),
        ):
            add_shortcut(self, keys, control.click)
        self.save_list_button, menu = create_button("Save list…"), QMenu(self)
        menu.addAction("As CSV, for a spreadsheet…", lambda: self._export_list(".csv"))
        menu.addAction("As JSON…", lambda: self._export_list(".json"))
        self.save_list_button.setMenu(menu)
        report_button = create_button("Shift report…", self._open_report_dialog, "log")
        retrain_button = create_button("Retrain from my outcomes", self.service.request_retraining, "model")
        header = create_hbox(
            Label("Incidents", "heading"),
            self.count_label,
            self.save_list_button,
            report_button,
            retrain_button,
            stretch_item=self.count_label,
        )
        filters = create_hbox(
            self.camera_filter,
            self.kind_filter,
            self.verdict_filter,
            self.time_filter,
            self._custom_range_widget,
            None,
        )
        footer = wrap_in_card(
            create_hbox(
                6,
                self.selection_label,
                self.verdict_bar,
                8,
                self.open_button,
                self.export_button,
                self.delete_button,
                spacing=4,
                margin=6,
                stretch_item=self.selection_label,
            )
        )
        self.setLayout(
            create_vbox(header, filters, self.list_view, footer, margin=10, stretch_item=self.list_view)
        )
        self._custom_range_widget.hide()
        self._refresh_selection()
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._reload_if_changed)

    @property
    def is_loading(self) -> bool:
        """Whether a background query is running."""
        return self._load_worker is not None

    def shut_down(self) -> None:
        """Stop polling and shut the review service down."""
        self._timer.stop()
        self.service.shut_down()

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()
        self._revisions = None
        self._reload_if_changed()
        self.list_view.setFocus()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def build_query(self) -> IncidentFilter:
        """Return the query that the filter controls specify."""
        since = until = None
        if self.time_filter.currentText() == _CUSTOM_RANGE_LABEL:
            since, until = read_datetime_field(self.since_field), read_datetime_field(self.until_field)
        elif hours := _TIME_FILTER_HOURS[self.time_filter.currentText()]:
            since = datetime.now().astimezone() - timedelta(hours=hours)
        cameras, kinds, verdicts = (
            (d,) if (d := b.currentData()) else ()
            for b in (self.camera_filter, self.kind_filter, self.verdict_filter)
        )
        return IncidentFilter(camera_ids=cameras, kinds=kinds, verdicts=verdicts, since=since, until=until)

    def _set_filter_options(self, combo_box: QComboBox, all_label: str, names: dict[str, str]) -> None:
        """Replace the options of `combo_box`. The selected option is kept even if `names` lacks it."""
        selected_key = combo_box.currentData()
        names = (
            {"": all_label}
            | names
            | ({selected_key: combo_box.currentText()} if selected_key and selected_key not in names else {})
        )
        if (
            names != {combo_box.itemData(i): combo_box.itemText(i) for i in range(combo_box.count())}
            and not combo_box.view().isVisible()
        ):
            combo_box.blockSignals(True)
            combo_box.clear()
            for key, name in names.items():
                combo_box.addItem(name, key)
            combo_box.setCurrentIndex(max(0, combo_box.findData(selected_key)))
            combo_box.blockSignals(False)

    def _on_filter_changed(self) -> None:
        self._custom_range_widget.setVisible(self.time_filter.currentText() == _CUSTOM_RANGE_LABEL)
        self._load_items(PAGE_SIZE)

    def _reload_if_changed(self) -> None:
        revisions = self._context.state.revision, self.service.library.revision
        if revisions != self._revisions and not self._load_worker:
            self._revisions = revisions
            self.service.thumbnails.retry_missing()
            self._load_items(max(PAGE_SIZE, len(self.list_view.items)), should_load_options=True)

    def _load_items(self, item_count: int, should_load_options: bool = False) -> None:
        context, library, query = self._context, self.service.library, self.build_query()
        engine, history = context.engine, context.local_engine.history

        def run_query() -> _QueryResult:
            remaining_items = iter_event_items(engine, library.event_store, query)
            first_page = list(islice(remaining_items, item_count))
            if len(first_page) < item_count:
                return _QueryResult(first_page, None, len(first_page))
            return _QueryResult(
                first_page,
                remaining_items,
                history.count_incidents(query) + library.event_store.count_events(query)
                if engine is context.local_engine
                else None,
            )

        def on_loaded(result: _QueryResult) -> None:
            self._show_result(result)
            if should_load_options:
                self._load_worker = run_in_background(
                    self,
                    lambda: list_filter_choices(history, library),
                    self._show_filter_options,
                    self._on_load_failed,
                )

        if self._load_worker:
            self._load_worker.cancel()
            self._revisions = None
        self._load_worker = run_in_background(self, run_query, on_loaded, self._on_load_failed)

    def _on_load_failed(self, error_message: str) -> None:
        self._load_worker = None
        self._context.show_error(error_message)

    def _show_result(self, result: _QueryResult) -> None:
        self._load_worker = None
        is_filtered = self.build_query() != IncidentFilter()
        self.list_view.placeholder = "No results for these filters."
        if not is_filtered:
            self.list_view.placeholder = (
                "Incidents from live cameras, and events found on the Review page, are listed here."
            )
        self.list_view.set_items(result.first_page, result.remaining_items)
        count_text = (
            f"More than {len(result.first_page):,}"
            if result.total_count is None
            else f"{result.total_count:,}"
        )
        if is_filtered:
            description = "result" if result.total_count == 1 else "results"
        else:
            description = "from live cameras and recordings"
        self.count_label.setText(f"  {count_text} {description}, newest first")
        self._refresh_selection()

    def _show_filter_options(self, options: tuple[dict[str, str], list[str]]) -> None:
        self._load_worker = None
        live_items = [item for item in self.list_view.items if item.origin == "live"]
        cameras = options[0] | {item.event.camera_id: item.camera_name for item in live_items[::-1]}
        cameras |= {
            c.id: format_camera_name(c.name, c.node)
            for c in self._context.cameras.values()
            if c.playback is None
        }
        self._set_filter_options(
            self.camera_filter,
            "All cameras",
            dict(sorted(cameras.items(), key=lambda pair: pair[1].casefold())),
        )
        kinds = sorted({*options[1], *(item.event.kind for item in live_items)})
        self._set_filter_options(
            self.kind_filter, "All alarm types", {kind: format_kind(kind) for kind in kinds}
        )

    def _refresh_selection(self) -> None:
        item = self.list_view.selected_item
        subject = item.event if item else None
        self.verdict_bar.set_item(item)
        text = "Select one, then press 1, 2 or 3 to classify it, or Enter to open it"
        if item:
            text = "  ·  ".join(
                filter(
                    None,
                    (
                        format_item_title(item),
                        item.camera_name,
                        format_item_time(item),
                        item.event.note[:200],
                    ),
                )
            )
        self.selection_label.setText(text)
        set_style_role(self.selection_label, "" if item else "muted")
        self.open_button.setEnabled(item is not None)
        if isinstance(subject, Incident):
            can_export, can_delete = subject.clip in ("whole", "partial"), not subject.locked
        else:
            can_export, can_delete = subject is not None, subject is not None and subject.has_feedback
        self.export_button.setEnabled(can_export)
        self.delete_button.setEnabled(can_delete)

    def get_viewed_incident(self) -> Incident | None:
        """Return the selected incident, which is the target of the acknowledge key while it is waiting."""
        item = self.list_view.selected_item
        return item.event if item and isinstance(item.event, Incident) else None

    def _set_verdict(self, verdict: Verdict) -> None:
        if not (item := self.list_view.selected_item):
            return
        if isinstance(item.event, Incident):
            if is_sent := self._context.send_command(SetVerdict(incident_id=item.id, verdict=verdict)):
                self._context.resolve_alarms([item.event])
            if is_sent and item.event.node:
                self.service.feedback_sync.on_incident_changed(
                    "updated", item.event.model_copy(update={"verdict": verdict})
                )
        else:
            self.service.set_verdict(item.event, verdict)
        self._load_items(max(PAGE_SIZE, len(self.list_view.items)))

    def _open_selected(self) -> None:
        if not (item := self.list_view.selected_item):
            return
        if isinstance(item.event, Incident):
            self._context.incident_requested.emit(item.event)
        else:
            self._context.page_requested.emit("Review")
            self.service.event_requested.emit(item.event)

    def _export_selected(self) -> None:
        if not (item := self.list_view.selected_item):
            return
        if isinstance(item.event, Incident):
            export_incident(self._context, self, item.event)
        else:
            export_event(self._context, self.service.library, self, item.event)

    def _delete_selected(self) -> None:
        if item := self.list_view.selected_item:
            confirm_deletion(self._context, self, item.event, self._reload_if_changed)

    def _export_list(self, suffix: str) -> None:
        query, engine, event_store = (
            self.build_query(),
            self._context.engine,
            self.service.library.event_store,
        )
        export_event_list(self._context, self, suffix, lambda: iter_event_items(engine, event_store, query))

    def _open_report_dialog(self) -> None:
        query = self.build_query()
        until = query.until or datetime.now()
        interval = (query.since.timestamp(), until.timestamp()) if query.since else None
        open_dialog(ReportDialog(self.service, self, interval))
