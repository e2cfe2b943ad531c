"""Tests of atomic file replacement."""

import pytest

from lightanomaly.utils.atomic_write import open_atomically


def test_content_becomes_visible_only_after_block_succeeds(tmp_path):
    path = tmp_path / "new_directory" / "state"
    with open_atomically(path) as file:
        file.write(b"new")
        assert not path.exists()
    assert path.read_bytes() == b"new" and list(path.parent.iterdir()) == [path]


def test_exception_preserves_old_content_and_removes_temporary_file(tmp_path):
    path = tmp_path / "directory" / "state"
    path.parent.mkdir()
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_atomically(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]
