"""Self-contained HTML report of an evaluation, without scripts or external resources."""

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

from lightanomaly.datasets.clip import NORMAL
from lightanomaly.evaluation.evaluation import ModelEvaluation
from lightanomaly.evaluation.metrics import Metrics, compute_clip_scores, compute_roc_curve
from lightanomaly.evaluation.tables import TextTable, build_all_tables, format_metric
from lightanomaly.utils.errors import UserError

REPORT_FILE = "evaluation.html"
ChartPoint = tuple[float, float]

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430 }
body { max-width: 1200px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; margin-bottom: 0 } h2 { font-size: 1.1em; margin: 1.8em 0 .4em } p { color: #566273 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3em 1.6em .3em 0; border-bottom: 1px solid #dde2e9 }
.charts { display: flex; flex-wrap: wrap; gap: 0 2.5em }
.confusion th, .confusion td { text-align: center; padding: .9em; border: 2px solid white }
"""
_CHART_LEFT_PX, _CHART_TOP_PX, _CHART_WIDTH_PX, _CHART_HEIGHT_PX = 52, 12, 280, 240


def write_report(evaluation: ModelEvaluation, metrics: Metrics, output_directory: Path) -> Path:
    """Write the report to `output_directory` and return its path."""
    clip_evaluations = evaluation.evaluate_clips()
    roc = compute_roc_curve(
        [item.clip.is_event for item in clip_evaluations], compute_clip_scores(clip_evaluations)
    )
    charts = [render_confusion_matrix("Confusion matrix", metrics["confusion"])]
    if roc:
        operating_point = metrics["fp_rate"], metrics["recall"]
        charts.append(
            render_chart(
                f"ROC (AUC {format_metric('auc', metrics['auc'])})",
                "False-positive rate",
                roc,
                operating_point,
            )
        )
    if curve := evaluation.compute_trade_off_curve():
        operating_point = metrics["false_alarms_per_hour"], metrics["recall"]
        charts.append(
            render_chart("Recall against false alarms", "False alarms an hour", curve, operating_point)
        )
    dataset_names = ", ".join(sorted({item.clip.dataset_name for item in clip_evaluations}))
    overall, *other_tables = map(render_table, build_all_tables(metrics))
    caption = (
        f"{metrics['clips']} clips from {dataset_names}. The dots mark {metrics['sensitivity']} sensitivity."
    )
    body = (
        f'<p>{escape(caption)}</p>{overall}<div class="charts">{"".join(charts)}</div>{"".join(other_tables)}'
    )
    return write_html_page(output_directory / REPORT_FILE, f"Evaluation of {metrics['model']}", body)


def write_html_page(path: Path, title: str, body: str) -> Path:
    """Write a styled page and return its path. `title` is escaped; `body` must be valid HTML."""
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    body = f"<h1>{escape(title)}</h1>{body}"
    page = f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>'
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"The report cannot be written to {path.parent}: {error.strerror}") from None
    return path


def render_table(table: TextTable) -> str:
    """Return the table as escaped HTML."""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.headings)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>\n" for row in table.rows)
    return f"<h2>{escape(table.title)}</h2><table><tr>{head}</tr>\n{rows}</table>"


def render_confusion_matrix(title: str, confusion: dict[str, dict[str, int]]) -> str:
    """Return an HTML heat map of clip counts, given as `confusion[label][predicted_kind]`."""

    def get_sort_key(name: str) -> tuple[bool, str]:
        return name == NORMAL, name

    kinds = sorted({NORMAL, *(kind for row in confusion.values() for kind in row)}, key=get_sort_key)
    head = "".join(f"<th>{'no alarm' if kind == NORMAL else escape(kind)}</th>" for kind in kinds)
    rows = []
    for label in sorted(confusion, key=get_sort_key):
        counts = [confusion[label].get(kind, 0) for kind in kinds]
        cells = (
            f'<td style="background: rgb(31 111 208 / {0.04 + 0.5 * n / sum(counts):.2f})">{n}</td>'
            for n in counts
        )
        rows.append(f"<tr><th>{escape(label)}</th>{''.join(cells)}</tr>")
    table = f'<table class="confusion"><tr><td>Label ↓ Alarm →</td>{head}</tr>{"".join(rows)}</table>'
    return f"<section><h2>{escape(title)}</h2>{table}</section>"


def render_chart(title: str, x_title: str, curve: Sequence[ChartPoint], operating_point: ChartPoint) -> str:
    """Return an inline SVG chart of recall against `x_title`, with the operating point marked."""
    largest_x = max(1.0, *(x for x, _ in curve), operating_point[0])
    unit = 10 ** math.floor(math.log10(largest_x))
    x_max = next(unit * step for step in (1, 2, 4, 6, 8, 10) if unit * step >= largest_x)

    def map_to_pixels(x: float, y: float) -> ChartPoint:
        return round(_CHART_LEFT_PX + x / x_max * _CHART_WIDTH_PX, 1), round(
            _CHART_TOP_PX + (1 - y) * _CHART_HEIGHT_PX, 1
        )

    center_y, bottom, right = (
        _CHART_TOP_PX + _CHART_HEIGHT_PX / 2,
        _CHART_TOP_PX + _CHART_HEIGHT_PX,
        _CHART_LEFT_PX + _CHART_WIDTH_PX,
    )
    parts = []
    for fraction in (0, 0.25, 0.5, 0.75, 1):
        x, y = map_to_pixels(fraction * x_max, fraction)
        parts += [
            f'<path stroke="#dde2e9" d="M{x} {_CHART_TOP_PX}V{bottom}M{_CHART_LEFT_PX} {y}H{right}"/>',
            f'<text x="{x}" y="{bottom + 17}" text-anchor="middle">{fraction * x_max:g}</text>',
            f'<text x="{_CHART_LEFT_PX - 7}" y="{y + 4}" text-anchor="end">{fraction:g}</text>',
        ]
    points = " ".join("{},{}".format(*map_to_pixels(*point)) for point in curve)
    parts += [
        f'<polyline fill="none" stroke="#1f6fd0" stroke-width="2" points="{points}"/>',
        '<circle cx="{}" cy="{}" r="5" fill="#c2410c"/>'.format(*map_to_pixels(*operating_point)),
        f'<text x="{_CHART_LEFT_PX + _CHART_WIDTH_PX / 2}" y="{bottom + 36}"'
        f' text-anchor="middle">{escape(x_title)}</text>',
        f'<text transform="translate(12 {center_y}) rotate(-90)" text-anchor="middle">Recall</text>',
    ]
    size = f'width="{right + 20}" height="{bottom + 44}" font-size="12" fill="#566273"'
    svg = f'<svg {size} role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
    return f"<section><h2>{escape(title)}</h2>{svg}</section>"
