"""The `operators` command, and the roles on the other commands."""

from tests.support.incidents import add_incident, store  # noqa: F401


def test_commands_obey_roles_and_are_logged(cli, store, tmp_path):  # noqa: F811
    add_incident(store, "a", acknowledged_at=None)
    (pin_path := tmp_path / "pin.txt").write_text("4711\n")
    as_supervisor, as_guard = (("--operator", name, "--pin-file", pin_path) for name in ("Ada", "Bob"))
    archive_path = tmp_path / "backup.zip"
    assert "supervisor" in cli("operators", "add", "Ada", "--new-pin-file", pin_path).stdout
    assert "guard" in cli("operators", "add", "Bob", "--new-pin-file", pin_path, *as_supervisor).stdout
    assert cli("backup", archive_path, *as_supervisor).returncode == 0
    for arguments in (
        ("operators", "change", "Bob", "--role", "supervisor", *as_guard),
        ("backup", tmp_path / "other.zip"),
        ("restore", archive_path, "--replace", *as_guard),
        ("certificates", "--accept", "127.0.0.1:322"),
    ):
        result = cli(*arguments)
        assert result.returncode == 1 and "A supervisor must sign in" in result.stderr, arguments
    assert cli("incidents", "acknowledge", "a", *as_guard).returncode == 0
    assert [(entry.who, entry.action) for entry in reversed(store.list_log_entries())][1:] == [
        ("Ada", "added operator"),
        ("Ada", "exported"),
        *[("Bob", "was refused"), ("Not signed in", "was refused")] * 2,
        ("Bob", "acknowledged"),
    ]
