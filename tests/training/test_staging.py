"""Tests of the atomic replacement of the output directory."""

import pytest

from lightanomaly.training.staging import stage_output_directory
from lightanomaly.utils.errors import UsageError


def test_staged_output_rejects_directory_with_foreign_files(tmp_path):
    (tmp_path / "labels.csv").touch()
    with pytest.raises(UsageError, match="not empty and is not a model"), stage_output_directory(tmp_path):
        pass
    assert (tmp_path / "labels.csv").exists()
