"""Tests of the cache that both trainers share."""

import os

from lightanomaly.training.disk_cache import DiskCache


def test_only_unused_entries_are_evicted(tmp_path):
    cache = DiskCache("example")
    (video_path := tmp_path / "video.mp4").write_bytes(b"content")
    used_entry, unused_entry = (cache.get_entry_directory(video_path, version) for version in (1, 2))
    for directory in (used_entry, unused_entry):
        with cache.open_for_writing(directory / "features") as file:
            file.write(b"features")
        os.utime(directory, (0, 0))
    used_entry.touch()
    cache.evict_stale_entries()
    assert list(cache.directory.iterdir()) == [used_entry]
