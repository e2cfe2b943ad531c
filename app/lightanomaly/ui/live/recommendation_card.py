"""The card that shows a tuning recommendation."""

import time

from PySide6.QtWidgets import QFrame

from lightanomaly.live.api.snapshots import EngineState, TuningRecommendation
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.live.camera_menu import open_camera_settings
from lightanomaly.ui.widgets.controls import create_button, create_hbox, create_vbox
from lightanomaly.ui.widgets.text import ElidedLabel, Label, format_count
from lightanomaly.ui.workers import run_in_background
from lightanomaly.vision.kinds import format_kind

_MIN_REFRESH_INTERVAL_S = 2.0


class RecommendationCard(QFrame):
    """Shows the engine's recommendation for the camera with the most false alarms."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self.setProperty("banner", "info")
        self._context = context
        self._recommendation: TuningRecommendation | None = None
        self._revision: int | None = None
        self._requested_at = time.monotonic()
        self._dismissed_keys: set[tuple[str, int]] = set()
        self.camera_label, self.text_label = ElidedLabel(role="heading"), Label(wrap=True)
        buttons = create_hbox(
            create_button("Settings", self._open_settings),
            create_button("Dismiss", self._dismiss_recommendation, role="flat"),
            None,
        )
        self.setLayout(
            create_vbox(
                Label("Most false alarms", "section"),
                self.camera_label,
                self.text_label,
                buttons,
                spacing=4,
                margin=10,
            )
        )
        self.hide()

    def apply_state(self, state: EngineState) -> None:
        """Reload the recommendation in the background when incidents change, at a limited rate."""
        if (
            state.revision != self._revision
            and time.monotonic() - self._requested_at > _MIN_REFRESH_INTERVAL_S
        ):
            self._revision, self._requested_at = state.revision, time.monotonic()
            run_in_background(self, self._context.local_engine.get_recommendation, self._show_recommendation)
        self._update_visibility()

    def _update_visibility(self) -> None:
        """Show the card only while no alarm needs the space, and only to a role that may change settings."""
        context, recommendation = self._context, self._recommendation
        operator = context.access.operator
        self.setVisible(
            recommendation is not None
            and recommendation.camera_id in context.cameras
            and (recommendation.camera_id, recommendation.false_alarms) not in self._dismissed_keys
            and not context.state.alarms
            and (operator.role == "supervisor" if operator else not context.access.accounts.has_accounts)
        )

    def _show_recommendation(self, recommendation: TuningRecommendation | None) -> None:
        self._recommendation = recommendation
        if recommendation:
            self.camera_label.setText(recommendation.camera_name)
            count_text = format_count(
                recommendation.false_alarms, f"false {format_kind(recommendation.kind)} alarm"
            )
            self.text_label.setText(f"{count_text} this week. {recommendation.text}")
        self._update_visibility()

    def _dismiss_recommendation(self) -> None:
        if self._recommendation:
            self._dismissed_keys.add((self._recommendation.camera_id, self._recommendation.false_alarms))
        self.hide()

    def _open_settings(self) -> None:
        if self._recommendation and (camera := self._context.cameras.get(self._recommendation.camera_id)):
            open_camera_settings(self._context, camera, self)
