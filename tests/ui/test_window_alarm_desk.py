"""Alarm floods in the window: grouping, selection, the acknowledge key, and a layout that does not shift."""

import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QAbstractButton, QApplication

from lightanomaly.incidents.models import IncidentFilter, IncidentUpdate
from lightanomaly.ui import alarm_selection
from lightanomaly.ui.incidents.dialog import IncidentDialog
from tests.support.window import (
    activate_window,
    click_button,
    click_row,
    raise_alarms,
    wait_for_dialog,
    wait_until,
)

Key, CONTROL = Qt.Key, Qt.KeyboardModifier.ControlModifier


@pytest.fixture(autouse=True)
def disable_reaction_time(monkeypatch):
    monkeypatch.setattr(alarm_selection, "REACTION_TIME_S", 0)


def list_rows(window):
    window.context.refresh_state()
    window.repaint()
    return [(row.title, row.location, row.alarm_count, row.state) for row in window.live_page.alarm_list.rows]


def list_waiting_kinds(window):
    return [alarm.kind for alarm in window.context.engine.get_state().alarms]


def test_repeats_form_one_row_and_classifying_acknowledges_and_advances(qtbot, window):
    raise_alarms(window, "violence", "Bar", 121)
    raise_alarms(window, "fall", "Hall")
    list_rows(window)
    raise_alarms(window, "running", "Yard")
    assert list_rows(window) == [
        ("Fall", "Hall", 1, "Highest"),
        ("Violence", "Bar", 121, "High"),
        ("Running", "Yard", 1, "Low"),
    ]
    bar = window.top_bar.alarm_bar
    assert (bar.title_label.text(), bar.latest_label.text()) == ("Fall", "New: Running, Yard")
    assert bar.acknowledge_button.text() == "Acknowledge (A)"

    click_row(qtbot, window, 1)
    assert bar.acknowledge_button.text() == "Acknowledge"
    qtbot.keyClick(window, Key.Key_2)
    query = IncidentFilter(verdicts=("false",), acknowledged=True)
    wait_until(qtbot, lambda: window.owned_engine.store.count_incidents(query) == 121)
    assert list_waiting_kinds(window) == ["fall", "running"]
    qtbot.keyClick(window, Key.Key_1)
    assert list_rows(window)[:2] == [("Running", "Yard", 1, "Low"), ("Fall", "Hall", 1, "Genuine")]


def test_select_all_omits_urgent_rows_that_were_never_displayed(qtbot, window):
    panel = window.live_page.alarm_list
    for index in range(30):
        raise_alarms(window, "running", f"Room{index}")
    list_rows(window)
    panel.view.scrollToBottom()
    click_row(qtbot, window, 29)
    click_row(qtbot, window, 28, CONTROL)
    raise_alarms(window, "fall", "Hall")
    raise_alarms(window, "intrusion", "Door")
    list_rows(window)
    qtbot.keyClick(panel.view, Key.Key_A, CONTROL)
    click_button(qtbot, panel, "Acknowledge 30")
    assert list_waiting_kinds(window) == ["fall", "intrusion"]


def test_key_is_ignored_just_after_a_more_urgent_alarm_replaces_the_viewed_one(qtbot, window, monkeypatch):
    monkeypatch.setattr(alarm_selection, "REACTION_TIME_S", 600)
    raise_alarms(window, "running", "Yard")
    list_rows(window)
    raise_alarms(window, "fall", "Hall")
    list_rows(window)
    qtbot.keyClicks(window, "a2")
    click_button(qtbot, window.top_bar, "Acknowledge")
    assert list_waiting_kinds(window) == ["fall", "running"]
    click_row(qtbot, window, 0)
    qtbot.keyClick(window, Key.Key_A)
    assert list_waiting_kinds(window) == ["running"]


def test_alarm_that_escalated_after_it_was_displayed_stays_waiting(qtbot, window):
    first, _ = raise_alarms(window, "fall", "Hall", 2)
    list_rows(window)
    window.owned_engine._incident_manager.reraise_alarm(
        first.id, "stayed_down", IncidentUpdate(stayed_down=True)
    )
    window.top_bar.alarm_bar.acknowledge_button.click()
    assert [alarm.id for alarm in window.context.state.alarms] == [first.id]


@pytest.mark.parametrize("key", [Key.Key_F9, Key.Key_A, Key.Key_2])
def test_key_in_incident_dialog_acknowledges_only_that_incident(qtbot, window, key):
    raise_alarms(window, "fall", "Hall")
    window.open_incident(raise_alarms(window, "running", "Yard")[0])
    dialog = wait_for_dialog(qtbot, window, IncidentDialog)
    wait_until(qtbot, window.alarm_popup.isVisible)
    # The offscreen platform activates every window that it shows, even one that accepts no focus.
    qtbot.wait(50)
    activate_window(qtbot, dialog)
    for _ in range(2):
        qtbot.keyClick(dialog, key)
        assert list_waiting_kinds(window) == ["fall"]


def test_key_named_in_banner_works_on_log_page(qtbot, window):
    button = window.top_bar.alarm_bar.acknowledge_button
    raise_alarms(window, "fall", "Hall")
    raise_alarms(window, "running", "Yard")
    log = window.pages.show_page("Log")
    list_rows(window)
    assert button.text() == "Acknowledge (A)"
    qtbot.keyClick(QApplication.focusWidget(), Key.Key_A)
    log.search_field.setFocus()
    qtbot.keyClicks(log.search_field, "ham")
    list_rows(window)
    assert (list_waiting_kinds(window), button.text()) == (["running"], "Acknowledge (F9)")
    qtbot.keyClick(log.search_field, Key.Key_F9)
    assert not list_waiting_kinds(window)


def test_banners_move_no_button(qtbot, window):
    def get_button_positions():
        list_rows(window)
        QApplication.processEvents()
        buttons = (button for button in window.findChildren(QAbstractButton) if button.isVisible())
        return {button: button.mapTo(window, QPoint()) for button in buttons}

    window.weights_banner.clear_message()
    idle_positions = get_button_positions()
    raise_alarms(window, "fall", "Hall")
    window.owned_engine._faults.set_fault("offline", "No route", "yard", "Yard")
    window.context.show_error("A long message. " * 30)
    assert idle_positions.items() < get_button_positions().items()


def test_rows_keep_their_positions_under_a_moving_pointer(qtbot, window):
    (running_alarm,) = raise_alarms(window, "running", "Yard")
    list_rows(window)
    viewport, point, no_button = (
        window.live_page.alarm_list.view.viewport(),
        QPointF(20, 20),
        Qt.MouseButton.NoButton,
    )
    QApplication.sendEvent(
        viewport, QMouseEvent(QEvent.Type.MouseMove, point, point, no_button, no_button, CONTROL)
    )
    raise_alarms(window, "fall", "Hall")
    window.context.resolve_alarms([running_alarm])
    assert list_rows(window)[:2] == [("Running", "Yard", 1, "Cleared"), ("Fall", "Hall", 1, "Highest")]
    QApplication.sendEvent(viewport, QEvent(QEvent.Type.Leave))
    assert list_rows(window) == [("Fall", "Hall", 1, "Highest"), ("Running", "Yard", 1, "No outcome")]


@pytest.mark.parametrize(("kind", "expected_index"), [("violence", 0), ("fall", 1)])
def test_only_a_highest_priority_repeat_interrupts_the_replayed_alarm(window, kind, expected_index):
    alarms = raise_alarms(window, kind, "Hall")
    list_rows(window)
    alarms += raise_alarms(window, kind, "Hall")
    assert list_rows(window)[0][2] == 2
    assert window.context.alarm_selection.current_incident.id == alarms[expected_index].id


def test_acknowledge_button_is_whole_in_the_smallest_window(qtbot, window):
    raise_alarms(window, "fall", "Hall", 3)
    list_rows(window)
    raise_alarms(window, "intrusion", "Garden door")
    window.top_bar.show_audio_error("no device")
    window.resize(window.minimumSize())
    bar = window.top_bar.alarm_bar
    wait_until(qtbot, lambda: bar.latest_label.text() and bar.time_label.isHidden())
    assert bar.rect().contains(bar.acknowledge_button.geometry())
