"""Builds the paper's tables and figures from the scores of test SG3Is."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t
from sklearn import metrics

from benchmarks.paper.splits import TrainTestSplit
from lightanomaly.evaluation.metrics import compute_roc_curve
from lightanomaly.evaluation.report import (
    render_chart,
    render_confusion_matrix,
    render_table,
    write_html_page,
)
from lightanomaly.evaluation.tables import TextTable

PUBLISHED_METRICS = {
    "urfall": ("0.9892", "0.0121", "0.9879", "0.9886", "0.9886", "0.9871"),
    "avenue": ("0.9569", "0.0513", "0.9491", "0.9528", "0.9530", "0.9497"),
    "hockey": ("0.9981", "0.0034", "0.9966", "0.9974", "0.9974", "0.9978"),
}
"""Recall, false-positive rate, precision, accuracy, F1 and AUC, from its Table 3 and Figure 6."""
PUBLISHED_RUN_STATISTICS = {
    "urfall": ("97.01", "98.06", "98.88", "0.56", "0.03", "0.11"),
    "avenue": ("93.06", "94.21", "95.54", "0.74", "0.03", "0.15"),
    "hockey": ("98.76", "99.34", "99.92", "0.32", "0.01", "0.06"),
}
"""Minimum, mean and maximum accuracy in percent, SD, SE and 95% margin, from the paper's Table 4."""


@dataclass(frozen=True)
class SplitPredictions:
    """The event probability of each test SG3I of one split."""

    split: TrainTestSplit
    scores: NDArray[np.float32]

    @property
    def labels(self) -> list[bool]:
        return [examples.is_event for examples in self.split.test for _ in examples.row_indices]

    @property
    def accuracy(self) -> float:
        return float(np.mean((self.scores >= 0.5) == self.labels))

    @property
    def clip_correctness(self) -> list[bool]:
        """Whether the mean score of each clip's SG3Is classifies it correctly."""
        means = self.scores.reshape(len(self.split.test), -1).mean(axis=1)
        return [(mean >= 0.5) == e.is_event for mean, e in zip(means, self.split.test, strict=True)]


def group_by_protocol(results: Sequence[SplitPredictions]) -> dict[tuple[str, str], list[SplitPredictions]]:
    """Group the results by dataset and protocol, in the paper's order of datasets."""
    sorted_results = defaultdict(list)
    for result in sorted(
        results, key=lambda result: list(PUBLISHED_METRICS).index(result.split.dataset_name)
    ):
        sorted_results[result.split.dataset_name, result.split.protocol].append(result)
    return sorted_results


def _concatenate_predictions(results: Sequence[SplitPredictions]) -> tuple[list[bool], NDArray[np.float32]]:
    return [true_labels for result in results for true_labels in result.labels], np.concatenate(
        [r.scores for r in results]
    )


def create_classification_table(results: Sequence[SplitPredictions]) -> TextTable:
    """Return Table 3: the classification metrics of each dataset and protocol."""
    rows = []
    for (name, protocol), runs in group_by_protocol(results).items():
        if protocol == "paper":
            rows.append((name, "published", "", "", *PUBLISHED_METRICS[name], ""))
        true_labels, scores = _concatenate_predictions(runs)
        true_negatives, false_positives, false_negatives, true_positives = metrics.confusion_matrix(
            true_labels, scores >= 0.5
        ).ravel()
        values = (
            true_positives / (true_positives + false_negatives),
            false_positives / (false_positives + true_negatives),
            true_positives / max(true_positives + false_positives, 1),
            (true_positives + true_negatives) / len(true_labels),
            2 * true_positives / (2 * true_positives + false_negatives + false_positives),
            metrics.roc_auc_score(true_labels, scores),
        )
        clips = [right for run in runs for right in run.clip_correctness]
        value_texts = (f"{value:.4f}" for value in values)
        rows.append(
            (
                name,
                protocol,
                str(len(runs)),
                str(len(true_labels)),
                *value_texts,
                f"{sum(clips)} of {len(clips)}",
            )
        )
    headings = ("Set", "Protocol", "Runs", "SG3Is", "Recall", "FP rate", "Precision", "Accuracy", "F1", "AUC")
    return TextTable("Table 3: classification of SG3Is", (*headings, "Clips right"), rows)


def create_statistics_table(results: Sequence[SplitPredictions]) -> TextTable:
    """Return Table 4: the statistics of accuracy over repeated runs."""
    rows = []
    for (name, protocol), runs in group_by_protocol(results).items():
        if protocol == "paper":
            rows.append((name, "published", "100", *PUBLISHED_RUN_STATISTICS[name]))
        if len(percents := [100 * run.accuracy for run in runs]) > 1:
            deviation = statistics.stdev(percents)
            error = deviation / len(runs) ** 0.5
            margin = error * t.ppf(0.975, len(runs) - 1)
            values = min(percents), statistics.mean(percents), max(percents), deviation, error, margin
            rows.append((name, protocol, str(len(runs)), *(f"{value:.2f}" for value in values)))
    headings = ("Set", "Protocol", "Runs", "Minimum", "Mean", "Maximum", "SD", "SE", "95% margin")
    return TextTable("Table 4: accuracy (%) over repeated runs", headings, rows)


def create_splits_table(results: Sequence[SplitPredictions]) -> TextTable:
    """Return Figure 7 as a table: the mean accuracy of each split."""
    rows = []
    for (name, protocol), runs in group_by_protocol(results).items():
        if all(numbers := [[run.accuracy for run in runs if run.split.group_number == n] for n in (1, 2, 3)]):
            rows.append((name, protocol, *(f"{100 * statistics.mean(n):.2f}" for n in numbers)))
    return TextTable(
        "Figure 7: accuracy (%) by split", ("Set", "Protocol", "Split 1", "Split 2", "Split 3"), rows
    )


def write_figures(results: Sequence[SplitPredictions], tables: Sequence[TextTable], directory: Path) -> Path:
    """Write paper.html with the tables, confusion matrices (Figure 5) and ROC curves (Figure 6)."""
    parts = [render_table(table) for table in tables]
    for (name, protocol), runs in group_by_protocol(results).items():
        true_labels, scores = _concatenate_predictions(runs)
        true_negatives, false_positives, false_negatives, true_positives = (
            metrics.confusion_matrix(true_labels, scores >= 0.5).ravel().tolist()
        )
        confusion = {
            "abnormal": {"abnormal": true_positives, "normal": false_negatives},
            "normal": {"abnormal": false_positives, "normal": true_negatives},
        }
        operating_point = (
            false_positives / (false_positives + true_negatives),
            true_positives / (true_positives + false_negatives),
        )
        matrix = render_confusion_matrix(f"Figure 5: {name}, {protocol}", confusion)
        curve = render_chart(
            f"Figure 6: {name}, {protocol}",
            "False-positive rate",
            compute_roc_curve(true_labels, scores),
            operating_point,
        )
        parts.append(f'<div class="charts">{matrix}{curve}</div>')
    return write_html_page(directory / "paper.html", "The paper's results, reproduced", "".join(parts))
