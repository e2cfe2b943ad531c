"""The banner for the highest-priority unacknowledged fault."""

from lightanomaly.incidents.models import Fault
from lightanomaly.live.api.commands import AcknowledgeFault
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.app_context import AppContext
from lightanomaly.ui.cameras.view_comparison import ViewComparisonDialog
from lightanomaly.ui.formatting import format_fault
from lightanomaly.ui.widgets.banner import Banner
from lightanomaly.ui.widgets.dialogs import open_dialog


class FaultBanner(Banner):
    """Shows one unacknowledged fault. An acknowledged fault stays in the alarm list until it ends."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(wrap=False)
        self._context = context
        self.current_fault: Fault | None = None
        self.acknowledge_button = self.add_button("Silence", self._acknowledge_fault)

    def apply_state(self, state: EngineState) -> None:
        """Show the first unacknowledged fault of `state`; faults take priority over notices."""
        unacknowledged_faults = [fault for fault in state.faults if not fault.acknowledged]
        self.current_fault = min(unacknowledged_faults, key=lambda fault: fault.quiet, default=None)
        if self.current_fault is None:
            self.clear_message()
            return
        count_suffix = f" (+{len(unacknowledged_faults) - 1} more)" if len(unacknowledged_faults) > 1 else ""
        prefix = "Notice" if self.current_fault.quiet else "Fault"
        self.show_message(
            f"{prefix}{count_suffix} · {format_fault(self.current_fault)}",
            "info" if self.current_fault.quiet else "warning",
        )
        action_text = "Compare views…" if self.current_fault.kind == "moved" else "Silence"
        is_dismissible = self.current_fault.quiet and self.current_fault.kind != "moved"
        self.acknowledge_button.setText("Dismiss" if is_dismissible else action_text)

    def _acknowledge_fault(self) -> None:
        if not (fault := self.current_fault):
            return
        command = AcknowledgeFault(fault_id=fault.id)
        # Acknowledging this kind accepts the new view, so the operator has to see both views first.
        if fault.kind == "moved" and (camera := self._context.cameras.get(fault.camera_id)):
            open_dialog(ViewComparisonDialog(self._context, camera, command, self.window()))
        else:
            self._context.send_command(command)
