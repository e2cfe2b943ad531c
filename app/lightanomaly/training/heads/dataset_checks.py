"""Dataset validation for fine-tuning, which excludes the classes that rules detect."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lightanomaly.datasets.directory_layout import SKIP_LABEL
from lightanomaly.datasets.issues import ValidationIssue
from lightanomaly.datasets.loader import read_dataset
from lightanomaly.datasets.validation import DatasetReport, LongEventPolicy, validate_dataset
from lightanomaly.vision.kinds import PERSON_DOWN, RULE_KINDS


def validate_fine_tuning_dataset(
    directories: Sequence[Path],
    label_overrides: Mapping[str, str],
    long_event_policy: LongEventPolicy,
    on_progress: Callable[[float], None] | None = None,
) -> DatasetReport:
    """Run `validate_dataset`, skipping the classes of rule-based kinds unless they are overridden."""
    class_names = read_dataset(directories, label_overrides).class_names
    skipped_names = [
        name.name
        for name in class_names
        if name.label in (*RULE_KINDS, PERSON_DOWN) and name.origin != "chosen"
    ]
    label_overrides = {**label_overrides, **dict.fromkeys(skipped_names, SKIP_LABEL)}
    report = validate_dataset(directories, label_overrides, long_event_policy, on_progress=on_progress)
    for name in skipped_names:
        message = f"The class {name} is left out: a rule detects it, which is switched on for each camera."
        remedy_text = "To have the model learn it for every camera instead, choose its kind yourself."
        option = f'--class "{name}=KIND"'
        report.issues.append(ValidationIssue("warning", "site_kind", message, remedy_text, option=option))
    return report
