"""Tracks which alarm the operator is viewing, and which alarms an action may acknowledge."""

import math
import time
from collections.abc import Hashable, Sequence

from PySide6.QtCore import QObject, Signal

from lightanomaly.incidents.models import Incident, Verdict
from lightanomaly.live.api.snapshots import EngineState
from lightanomaly.ui.alarm_groups import AlarmGroup, get_group_key, group_alarms, group_incidents

REACTION_TIME_S = 0.5
"""An alarm that replaces a less urgent one ignores actions this long: they were meant for the other."""
_MIN_DISPLAY_TIME_S = 8.0
"""A repeat below the highest priority does not restart a replay that has run for less than this."""


class AlarmSelection(QObject):
    """The grouped alarms and the selected groups. With no selection, the first waiting group is current."""

    changed = Signal()
    """The operator has changed the selection."""
    resolve_requested = Signal(object, object)
    """The incidents to acknowledge, and their verdict or None."""

    def __init__(self) -> None:
        super().__init__()
        self.waiting_groups: list[AlarmGroup] = []
        self.recent_groups: list[AlarmGroup] = []
        self.alarms_by_camera: dict[str, list[Incident]] = {}
        """Waiting alarms in the order of `waiting_groups`."""
        self.new_alarms: list[Incident] = []
        """The alarms that were raised or escalated between the last two states, most urgent first."""
        self.selected_keys: list[Hashable] = []
        """Keys of the groups that the operator selected. The last is the current group."""
        self.is_whole_group = True
        """False if actions apply only to `current_incident`."""
        self.revision = 0
        """Incremented when the groups change."""
        self._groups: dict[Hashable, AlarmGroup] = {}
        self._state_key: object = None
        self._ranks: dict[str, int] = {}
        self._latest_key: Hashable = None
        self._pinned_incident_id = ""
        self._pinned_until = 0.0
        """Monotonic time until which a repeat does not replace the pinned incident."""
        self._displayed_keys: set[Hashable] = set()
        self._blocked_until: dict[Hashable, float] = {}

    @property
    def first_group(self) -> AlarmGroup | None:
        """The most urgent waiting group, which the banner shows."""
        return self.waiting_groups[0] if self.waiting_groups else None

    @property
    def latest_group(self) -> AlarmGroup | None:
        """The group of the alarm that arrived last, while it is waiting."""
        return self._groups.get(self._latest_key)

    @property
    def current_group(self) -> AlarmGroup | None:
        """The group whose video is shown."""
        return self._groups[self.selected_keys[-1]] if self.selected_keys else self.first_group

    @property
    def selected_groups(self) -> list[AlarmGroup]:
        """The selected groups, or else the current one."""
        return [self._groups[key] for key in self.selected_keys] or self.waiting_groups[:1]

    @property
    def current_index(self) -> int:
        """Index of `current_incident` in the current group."""
        incidents = group.incidents if self._pinned_incident_id and (group := self.current_group) else []
        return next((index for index, item in enumerate(incidents) if item.id == self._pinned_incident_id), 0)

    @property
    def current_incident(self) -> Incident | None:
        """The incident whose video is shown: the newest of the current group, unless another is pinned."""
        return group.incidents[self.current_index] if (group := self.current_group) else None

    def apply_state(self, state: EngineState) -> None:
        """Regroup if the incidents have changed. A more urgent new alarm replaces a single selection."""
        self.new_alarms = []
        if (state_key := (state.revision, len(state.alarms), len(state.recent))) == self._state_key:
            return
        previous_groups = self.first_group, self.current_group
        self._state_key, self.revision = state_key, self.revision + 1
        self.waiting_groups, self.recent_groups = group_alarms(state.alarms), group_incidents(state.recent)
        self._groups = {group.key: group for group in (*self.waiting_groups, *self.recent_groups)}
        self._displayed_keys &= self._groups.keys()
        self._index_alarms()
        self.selected_keys = [key for key in self.selected_keys if key in self._groups]
        if self.new_alarms:
            self._latest_key = get_group_key(self.new_alarms[0])
            if len(self.selected_keys) == 1 and _is_more_urgent(self.new_alarms[0], self.selected_groups[0]):
                self.selected_keys = []
        self._update_pinned_incident()
        for previous, group in zip(previous_groups, (self.first_group, self.current_group), strict=True):
            if previous and previous.newest.live and group and self._has_preempted(group, previous):
                self._blocked_until[group.key] = time.monotonic() + REACTION_TIME_S

    def select_groups(self, keys: Sequence[Hashable]) -> None:
        """Select the groups with `keys`, of which the last becomes current. Empty clears the selection."""
        self.selected_keys = [key for key in keys if key in self._groups]
        self._pinned_incident_id, self.is_whole_group, self._blocked_until = "", True, {}
        self._update_pinned_incident()
        self.changed.emit()

    def step_incident(self, index_offset: int) -> None:
        """Make another incident of the current group current. A positive offset is toward older ones."""
        if group := self.current_group:
            index = (self.current_index + index_offset) % len(group.incidents)
            self.selected_keys, self._pinned_incident_id = [group.key], group.incidents[index].id
            self._pinned_until, self._blocked_until = math.inf, {}
            self.changed.emit()

    def set_whole_group(self, is_whole_group: bool) -> None:
        """Apply actions to all incidents of the current group, or only to the current one."""
        self.is_whole_group = is_whole_group
        self.step_incident(0)

    def mark_displayed(self, key: Hashable) -> None:
        """Record that the row of the group with `key` has been painted."""
        self._displayed_keys.add(key)

    def list_targets(self) -> list[Incident]:
        """Return the incidents that `resolve_selection` applies to.

        Select All and a range can include rows that were never displayed. Such a row is omitted if it has
        the highest priority, or outranks any selected row that was displayed.
        """
        groups = self.selected_groups
        if len(groups) == 1:
            return groups[0].incidents if self.is_whole_group else [groups[0].incidents[self.current_index]]
        max_rank = min((g.newest.rank for g in groups if g.key in self._displayed_keys), default=-1)
        return [
            incident
            for group in groups
            if group.key in self._displayed_keys
            or (group.newest.rank <= max_rank and group.newest.effective_priority != "highest")
            for incident in group.incidents
        ]

    def resolve_selection(self, verdict: Verdict | None = None) -> None:
        """Acknowledge the targets and set their `verdict`. The most urgent waiting group becomes current."""
        if (group := self.current_group) and not self._is_blocked(group):
            targets = self.list_targets()
            self.resolve_requested.emit(targets, verdict)
            if self.selected_keys and self.is_whole_group:
                self.selected_keys = []
                if (first := self.first_group) and _is_more_urgent(first.newest, group):
                    self._blocked_until[first.key] = time.monotonic() + REACTION_TIME_S
                self.changed.emit()

    def acknowledge_first_group(self) -> None:
        """Acknowledge the group in the banner."""
        if (group := self.first_group) and not self._is_blocked(group):
            self.resolve_requested.emit(group.incidents, None)

    def _update_pinned_incident(self) -> None:
        """Pin the newest incident of the current group, unless an unexpired pin is in that group."""
        self.is_whole_group |= not self.selected_keys
        if (incident := self.current_incident) is None or (group := self.current_group) is None:
            return
        now = time.monotonic()
        if incident.id != self._pinned_incident_id or now >= self._pinned_until:
            if group.newest.id != self._pinned_incident_id:
                is_highest = group.newest.effective_priority == "highest"
                self._pinned_until = now if is_highest else now + _MIN_DISPLAY_TIME_S
            self._pinned_incident_id = group.newest.id

    def _is_blocked(self, group: AlarmGroup) -> bool:
        return time.monotonic() < self._blocked_until.get(group.key, 0)

    def _has_preempted(self, group: AlarmGroup, previous: AlarmGroup) -> bool:
        """Return whether `group` shows an alarm that the operator cannot have expected after `previous`."""
        if group.key == previous.key:
            return group.newest.effective_priority == "highest" and group.newest in self.new_alarms[:1]
        return previous.key in self._groups or _is_more_urgent(group.newest, previous)

    def _index_alarms(self) -> None:
        previous_ranks, self._ranks, self.alarms_by_camera = self._ranks, {}, {}
        for group in self.waiting_groups:
            rank = group.newest.rank
            self.alarms_by_camera.setdefault(group.newest.camera_id, []).extend(group.incidents)
            for incident in group.incidents:
                self._ranks[incident.id] = rank
                if previous_ranks.get(incident.id) != rank:
                    self.new_alarms.append(incident)


def _is_more_urgent(alarm: Incident, group: AlarmGroup) -> bool:
    return not group.is_waiting or alarm.priority_key[:2] < group.newest.priority_key[:2]
