"""Tests of the digests that stored identifiers depend on."""

from lightanomaly.utils.hashing import hash_bytes, hash_file, hash_file_cached


def test_digests_match_the_sha256_test_vector(tmp_path):
    (path := tmp_path / "file").write_bytes(b"abc")
    assert hash_bytes(b"abc", 12) == "ba7816bf8f01"
    assert hash_file(path) == hash_bytes(b"abc")


def test_cached_digest_changes_with_the_file(tmp_path):
    for content in (b"a", b"ab"):
        (path := tmp_path / "file").write_bytes(content)
        assert hash_file_cached(path) == hash_bytes(content)
