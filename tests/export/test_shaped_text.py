"""Names and notes in scripts that the report's main font lacks."""

import shutil
import subprocess

import pytest

from lightanomaly.export.bidi import reorder_runs, resolve_levels
from tests.support.incidents import add_incident, store  # noqa: F401

WORDS = ("المدخل", "מסדרון", "गलियारा", "ทางเดิน", "করিডোর")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("ab אב 12 גד cd", "ab דג 12 בא cd"), ("אב ab 3.5!", "!ab 3.5 בא"), ("אב 10:30", "10:30 בא")],
)
def test_mixed_directions_are_ordered_for_display(text, expected):
    assert "".join(reorder_runs(list(zip(resolve_levels(text)[1], text, strict=True)))) == expected


def test_report_has_glyphs_and_searchable_text_for_each_script(store, cli, tmp_path):  # noqa: F811
    for index, word in enumerate(WORDS):
        add_incident(store, f"i{index}", 0.01, note=f"{word} 12 (<b>) 走廊 😀 " * 6, acknowledged_by=word)
    result = cli("report", tmp_path / "report.pdf")
    assert result.returncode == 0, result.stderr
    content = (tmp_path / "report.pdf").read_bytes()
    for script in (b"Arabic", b"Hebrew", b"Devanagari", b"Thai", b"Bengali"):
        assert b"NotoSans" + script in content
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"]).decode()
        assert all(word in text for word in (*WORDS, "U+1F600"))
