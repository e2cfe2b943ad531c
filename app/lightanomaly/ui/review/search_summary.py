"""Summary of the kinds that a recording was and was not scanned for."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from lightanomaly.inference.bundle import Bundle
from lightanomaly.inference.verifier.verifier import has_verifier
from lightanomaly.review.scanning.parameters import ScanParameters
from lightanomaly.review.view_model import RecordingViewModel
from lightanomaly.ui.review.service import ReviewService
from lightanomaly.ui.theme import create_font
from lightanomaly.ui.widgets.controls import create_button, create_vbox
from lightanomaly.ui.widgets.text import Label, escape_tooltip, format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.vision.kinds import join_kind_names


class SearchSummary(QWidget):
    """Labels that describe a recording's `ScanParameters`, with a button that requests a change."""

    change_requested = Signal()

    def __init__(self, service: ReviewService) -> None:
        super().__init__()
        self._service = service
        self._parameters: ScanParameters | None = None
        self._active_bundle: Bundle | None = None
        self.searched_label, self.not_searched_label = Label(wrap=True), Label(role="warning", wrap=True)
        for label in (self.searched_label, self.not_searched_label):
            label.setFont(create_font(12))
        self.change_button = create_button("Search for…", self.change_requested.emit, "review")
        self.setLayout(
            create_vbox(self.searched_label, self.not_searched_label, 3, self.change_button, spacing=2)
        )

    def showEvent(self, event: QShowEvent) -> None:
        run_in_background(self, self._service.load_active_model, self._set_active_bundle)

    def set_view_model(self, view_model: RecordingViewModel) -> None:
        """Display the scan parameters of `view_model`."""
        self._parameters = view_model.parameters
        self._refresh_labels()

    def _set_active_bundle(self, bundle: Bundle) -> None:
        self._active_bundle = bundle
        self._refresh_labels()

    def _refresh_labels(self) -> None:
        if not (parameters := self._parameters):
            return
        masked_zone_count = sum(zone.kind in ("ignore", "privacy") for zone in parameters.watch.zones)
        exclusion_texts = [
            *([join_kind_names(parameters.disabled_kinds)] if parameters.disabled_kinds else []),
            *([format_count(masked_zone_count, "covered zone")] if masked_zone_count else []),
        ]
        text = f"Searched for {join_kind_names(parameters.enabled_kinds) or 'nothing'}"
        if (bundle := self._active_bundle) and not parameters.has_model(bundle):
            text += ", with a model that is no longer active"
        elif bundle and has_verifier(bundle) and not parameters.verified:
            text += ", without the verifier"
        self.searched_label.setText(text)
        self.searched_label.setToolTip(escape_tooltip(f"Model: {parameters.model_name}"))
        self.not_searched_label.setText(f"Not searched: {', '.join(exclusion_texts)}")
        self.not_searched_label.setVisible(bool(exclusion_texts))
