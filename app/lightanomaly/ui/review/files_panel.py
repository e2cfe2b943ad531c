"""Tree of the library's recordings, files and skipped paths, with scan progress and controls."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import QCursor, QFontMetrics, QPainter
from PySide6.QtWidgets import (
    QFrame,
    QMenu,
    QProgressBar,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidgetItem,
)

from lightanomaly.review.library import FileStatus, Library, LibraryFile
from lightanomaly.ui.review.event_list_view import ModelIndex
from lightanomaly.ui.review.painting import draw_icon, draw_text
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.theme import create_font, get_color, get_icon
from lightanomaly.ui.widgets.controls import (
    create_button,
    create_hbox,
    create_icon_button,
    create_table,
    create_vbox,
    wrap_in_widget,
)
from lightanomaly.ui.widgets.text import (
    ElidedLabel,
    Label,
    escape_tooltip,
    format_count,
    set_accessible_description,
)
from lightanomaly.utils.errors import UserError
from lightanomaly.video.file.metadata import to_display_text
from lightanomaly.video.file.recording import Recording

PANEL_WIDTH_PX = 262
_MAX_ROW_COUNT = 5000
"""Maximum number of rows under one parent. The rest are grouped under a final row."""
_STATE_STYLES = {
    "waiting": ("clock", "muted"),
    "cancelled": ("pause", "warning"),
    "done": ("check", "good"),
    "partial": ("warning", "warning"),
    "failed": ("warning", "alarm_text"),
    "skipped": ("info", "muted"),
}
_WRAP_FLAGS = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignTop


class FileRow(NamedTuple):
    """Display data of one tree row: a recording, a file, or a group whose `key` starts with `/`."""

    key: str
    title: str
    detail: str
    state: str
    paths: tuple[Path, ...]
    children: tuple["FileRow", ...] = ()


def _format_analyzed_duration(analyzed_s: float, duration_s: float) -> str:
    unit_s, unit_name = (1, "s") if duration_s < 60 else (60, "min")
    analyzed_text, total_text = (f"{seconds / unit_s:,.1f}" for seconds in (analyzed_s, duration_s))
    amount_text = total_text if analyzed_text == total_text else f"{analyzed_text} of {total_text}"
    return f"{amount_text} {unit_name} analysed"


def _build_file_row(file: LibraryFile, state: FileStatus) -> FileRow:
    detail = "Not finished" if state.state == "waiting" else state.state.capitalize()
    if file.video and state.state in ("done", "partial"):
        detail += f": {_format_analyzed_duration(state.analyzed_s, file.video.duration_s)}"
    detail += (
        f"{'; ' if state.state == 'partial' else ': '}{state.error_message}" if state.error_message else ""
    )
    return FileRow(str(file.path), to_display_text(file.path.name), detail, state.state, (file.path,))


def _build_recording_row(library: Library, recording: Recording, event_counts: Mapping[str, int]) -> FileRow:
    files = [file for s in recording.segments if (file := library.files.get(s.video.path))]
    states = [library.get_status(file) for file in files]
    children = tuple(map(_build_file_row, files, states))
    state_counts = Counter(state.state for state in states)
    duration_s = sum(segment.video.duration_s for segment in recording.segments)
    detail = _format_analyzed_duration(sum(state.analyzed_s for state in states), duration_s)
    status_notes = [
        f"{state_counts[state]} {state}"
        for state in ("waiting", "cancelled", "partial", "failed")
        if state_counts[state]
    ]
    gaps = [format_count(number, "gap") for number in [len(list(recording.iter_gaps()))] if number]
    detail = (
        children[0].detail
        if len(children) == 1
        else "\n".join([detail, ", ".join([format_count(len(files), "file"), *gaps, *status_notes])])
    )
    if event_count := sum(event_counts.get(segment.video.file_id, 0) for segment in recording.segments):
        detail += f"\n{format_count(event_count, 'event')}"
    if recording.has_timestamps:
        time_labels = (
            recording.format_position(0, "%d %b %H:%M"),
            recording.format_position(recording.duration_s, "%H:%M"),
        )
        detail = f"{time_labels[0]} to {time_labels[1]}\n{detail}"
    worst_state = next(
        (state for state in ("waiting", "cancelled", "failed", "partial") if state_counts[state]), "done"
    )
    return FileRow(
        recording.id,
        recording.camera_name,
        detail,
        worst_state,
        tuple(f.path for f in files),
        children * (len(children) > 1),
    )


def build_rows(library: Library) -> list[FileRow]:
    """Return one row per recording, then the groups of unopened, unreadable and skipped files."""
    event_counts = library.event_store.count_by_file()
    file_rows = [_build_recording_row(library, recording, event_counts) for recording in library.recordings]
    unassigned_files = [
        (f, library.get_status(f)) for f in library.files.values() if not f.video or f.video.error
    ]
    groups = [
        (
            "Not opened yet",
            "waiting",
            [_build_file_row(*file_entry) for file_entry in unassigned_files if not file_entry[0].video],
        ),
        (
            "Cannot be read",
            "failed",
            [_build_file_row(*file_entry) for file_entry in unassigned_files if file_entry[0].video],
        ),
        (
            "Skipped",
            "skipped",
            [
                FileRow(
                    str(s.path), to_display_text(s.path.name), s.reason.capitalize(), "skipped", (s.path,)
                )
                for s in library.skipped_files
            ],
        ),
    ]
    return file_rows + [
        FileRow(
            f"/{state}",
            title,
            format_count(len(children), "file"),
            state,
            tuple(b.paths[0] for b in children),
            tuple(children),
        )
        for title, state, children in groups
        if children
    ]


class _FileRowItem(QTreeWidgetItem):
    """Tree item that holds its `FileRow`."""

    file_row: FileRow


class _FileRowDelegate(QStyledItemDelegate):
    """Paints a row's status icon, title and wrapped detail text."""

    def __init__(self, panel: "FilesPanel") -> None:
        super().__init__(panel)
        self._tree = panel.tree

    def _measure_detail(self, index: ModelIndex, option: QStyleOptionViewItem) -> tuple[FileRow, QRect]:
        file_row: FileRow = self._tree.itemFromIndex(index).file_row  # type: ignore[attr-defined]
        available_rect = QRect(0, 0, PANEL_WIDTH_PX - 70 - 10 * index.parent().isValid(), 1000)
        return file_row, QFontMetrics(create_font(11)).boundingRect(
            available_rect, _WRAP_FLAGS, file_row.detail
        )

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(100, 31 + self._measure_detail(index, option)[1].height())

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        (file_row, detail_rect), is_top_level = (
            self._measure_detail(index, option),
            not index.parent().isValid(),
        )
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(get_color("selected"))
            painter.drawRoundedRect(option.rect, 6, 6)
        title_rect = QRect(option.rect.left() + (6 if is_top_level else 16), option.rect.top() + 5, 0, 19)
        title_rect.setRight(option.rect.right() - 22)
        if file_row.children:
            is_expanded = self._tree.isExpanded(index)
            draw_icon(
                painter,
                title_rect.translated(title_rect.width() + 2, 0),
                "control-up" if is_expanded else "control-down",
                "muted",
            )
        title_rect = draw_icon(painter, title_rect, *_STATE_STYLES[file_row.state])
        draw_text(
            painter,
            title_rect.adjusted(0, 0, 0 if file_row.children else 18, 0),
            file_row.title,
            "text",
            13 if is_top_level else 12,
            is_top_level,
        )
        painter.setFont(create_font(11))
        painter.setPen(get_color("muted"))
        painter.drawText(
            detail_rect.translated(title_rect.left(), title_rect.bottom() + 2).adjusted(0, 0, 2, 0),
            _WRAP_FLAGS,
            file_row.detail,
        )
        painter.restore()


class FilesPanel(QFrame):
    """The Recordings panel of the Review page."""

    file_requested = Signal(object)
    """Emitted with the `Path` of a file whose recording should be opened."""
    add_directory_requested, add_files_requested = Signal(), Signal()

    def __init__(self, service: ReviewService) -> None:
        super().__init__()
        self._service = service
        self.setProperty("role", "card")
        self.setFixedWidth(PANEL_WIDTH_PX)
        self.tree = create_table("")
        self.tree.setHeaderHidden(True)
        self.tree.setUniformRowHeights(False)
        self.tree.setIndentation(0)
        self.tree.setExpandsOnDoubleClick(False)
        self.tree.setProperty("role", "flat")
        self.tree.setAccessibleName("Recordings")
        self.tree.setVerticalScrollMode(self.tree.ScrollMode.ScrollPerPixel)
        self.tree.setItemDelegate(_FileRowDelegate(self))
        self.tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.tree.customContextMenuRequested.connect(self._show_context_menu)
        self.tree.itemClicked.connect(self._on_item_clicked)
        self.tree.itemActivated.connect(self._on_item_clicked)
        self.tree.itemExpanded.connect(lambda item: self._sync_items(item, item.file_row.children))
        self.rows: list[FileRow] = []
        self._open_recording_id = ""
        self._has_cancelled_files = False
        self.activity_label, self.progress_bar = (
            ElidedLabel(role="muted"),
            QProgressBar(textVisible=False, maximum=1000),
        )
        self.activity_label.setFont(create_font(12))
        self.progress_bar.setFixedHeight(8)
        self.pause_button = create_icon_button(
            "pause", "Pause the scan", lambda: service.scanner.set_paused(not service.scanner.is_paused)
        )
        self.cancel_button = create_icon_button(
            "close", "Cancel the scan", lambda: self._apply_change(service.scanner.cancel_scan)
        )
        progress_layout = create_vbox(self.activity_label, self.progress_bar, spacing=3)
        self.progress_widget = wrap_in_widget(
            create_hbox(
                4,
                progress_layout,
                4,
                self.pause_button,
                self.cancel_button,
                spacing=0,
                stretch_item=progress_layout,
            )
        )
        self.resume_button = create_button("Resume the cancelled scan", self._resume_cancelled, "play")
        self.error_label = Label(role="error", wrap=True)
        add_directory_button = create_icon_button("folder", "Add a folder", self.add_directory_requested.emit)
        add_files_button = create_icon_button("add", "Add files", self.add_files_requested.emit)
        self.remove_button = create_icon_button(
            "delete", "Remove from this list; the files and outcomes are kept", self._remove_selected
        )
        header = create_hbox(
            6,
            Label("Recordings", "heading"),
            None,
            add_directory_button,
            add_files_button,
            self.remove_button,
            spacing=0,
        )
        self.setLayout(
            create_vbox(
                header,
                self.tree,
                self.error_label,
                self.resume_button,
                self.progress_widget,
                spacing=4,
                margin=6,
                stretch_item=self.tree,
            )
        )
        service.polled.connect(self.show_progress)

    def refresh_rows(self, open_recording_id: str) -> None:
        """Rebuild the rows from the library, and select the recording `open_recording_id` if it changed."""
        self.rows = build_rows(self._service.library)
        selected_key = self._get_selected_key()
        self._sync_items(self.tree.invisibleRootItem(), self.rows)
        # Items are updated in place, so the selected item may now represent another recording.
        if (
            open_recording_id != self._open_recording_id
            or not selected_key
            or selected_key != self._get_selected_key()
        ):
            self._open_recording_id = open_recording_id
            row_indices = [
                number
                for number, file_row in enumerate(self.rows[:_MAX_ROW_COUNT])
                if file_row.key == open_recording_id
            ]
            if row_indices and (item := self.tree.topLevelItem(row_indices[0])):
                self.tree.setCurrentItem(item)
        self._has_cancelled_files = any(
            listed_row.state == "cancelled"
            for file_row in self.rows
            for listed_row in (file_row, *file_row.children)
        )
        self.show_progress()

    def show_progress(self) -> None:
        """Update the progress bar, its buttons and the error label from the scanner."""
        scanner = self._service.scanner
        progress, is_paused = scanner.progress, scanner.is_paused
        self.progress_widget.setVisible(progress is not None)
        self.resume_button.setVisible(progress is None and self._has_cancelled_files)
        self.error_label.setText(f"The scan stopped: {scanner.error_message}")
        self.error_label.setVisible(bool(scanner.error_message))
        if progress:
            text = f"{'Paused' if is_paused else progress.description}"
            text += (
                f" {progress.fraction:.0%}"
                if progress.description == "Scanning"
                else ""
                if is_paused
                else "…"
            )
            if progress.remaining_s is not None and not is_paused:
                remaining_s = max(5, round(progress.remaining_s / 5) * 5)
                text += (
                    f", {remaining_s} s left" if remaining_s < 90 else f", {round(remaining_s / 60)} min left"
                )
            self.activity_label.setText(text)
            self.progress_bar.setValue(round(progress.fraction * 1000))
            self.pause_button.setIcon(get_icon("play" if is_paused else "pause"))
            set_accessible_description(
                self.pause_button, "Resume the scan" if is_paused else "Pause the scan"
            )

    def _get_selected_key(self) -> str:
        item = self.tree.currentItem()
        return item.file_row.key if isinstance(item, _FileRowItem) else ""

    def _sync_items(self, parent: QTreeWidgetItem, file_rows: Sequence[FileRow]) -> None:
        """Update the children of `parent` in place. Items for files are created only when it is expanded."""
        if len(file_rows) > _MAX_ROW_COUNT:
            overflow_rows = file_rows[_MAX_ROW_COUNT - 1 :]
            paths = tuple(path for file_row in overflow_rows for path in file_row.paths)
            file_rows = [
                *file_rows[: _MAX_ROW_COUNT - 1],
                FileRow("/more", f"{len(overflow_rows):,} more", "", "skipped", paths, tuple(overflow_rows)),
            ]
        while parent.childCount() > len(file_rows):
            parent.takeChild(parent.childCount() - 1)
        for number, file_row in enumerate(file_rows):
            item = parent.child(number)
            if not isinstance(item, _FileRowItem):
                item = _FileRowItem()
                item.file_row = file_row._replace(key="")
                parent.addChild(item)
            if item.file_row != file_row:
                if item.file_row.key != file_row.key:
                    item.setExpanded(
                        file_row.state == "failed"
                        and 0 < len(file_row.children) < 4
                        and file_row.key == "/failed"
                    )
                item.file_row = file_row
                item.setText(0, f"{file_row.title}: {file_row.detail}")
                item.setToolTip(
                    0,
                    escape_tooltip(
                        to_display_text(file_row.paths[0]) if len(file_row.paths) == 1 else file_row.title
                    ),
                )
                policy = QTreeWidgetItem.ChildIndicatorPolicy
                item.setChildIndicatorPolicy(
                    policy.ShowIndicator if file_row.children else policy.DontShowIndicator
                )
                self._sync_items(item, file_row.children if item.isExpanded() else ())

    def _on_item_clicked(self, item: _FileRowItem) -> None:
        file_row = item.file_row
        pointer_x = self.tree.viewport().mapFromGlobal(QCursor.pos()).x()
        is_open = file_row.key == self._open_recording_id
        if file_row.children and (
            is_open
            or file_row.key.lstrip("/") in (*_STATE_STYLES, "more")
            or pointer_x > self.tree.viewport().width() - 30
        ):
            item.setExpanded(not item.isExpanded())
        elif file_row.state != "skipped":
            self.file_requested.emit(file_row.paths[0])

    def _show_context_menu(self, point: QPoint) -> None:
        if not isinstance(item := self.tree.itemAt(point), _FileRowItem):
            return
        paths, menu = item.file_row.paths, QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        retry_action = menu.addAction("Try again", lambda: self._retry_files(paths))
        retry_action.setEnabled(item.file_row.state in ("cancelled", "partial", "failed"))
        menu.addAction("Remove from this list", self._remove_selected)
        menu.addAction(
            "Remove all",
            lambda: self._remove_files([path for file_row in self.rows for path in file_row.paths]),
        )
        menu.popup(self.tree.viewport().mapToGlobal(point))

    def _resume_cancelled(self) -> None:
        library = self._service.library
        self._retry_files(
            [path for path, file in library.files.items() if library.get_status(file).state == "cancelled"]
        )

    def _retry_files(self, paths: Sequence[Path]) -> None:
        self._apply_change(lambda: self._service.library.retry_files(paths))
        self._service.scanner.request_scan()

    def _remove_selected(self) -> None:
        if isinstance(item := self.tree.currentItem(), _FileRowItem):
            self._remove_files(item.file_row.paths)

    def _remove_files(self, paths: Sequence[Path]) -> None:
        self._apply_change(lambda: self._service.library.remove_paths(paths))

    def _apply_change(self, change: Callable[[], None]) -> None:
        """Call `change`, report a UserError in the window, and poll the service."""
        try:
            change()
        except UserError as error:
            self._service.context.show_error(str(error))
        self._service.poll_changes()
