"""Dataset validation issues, each with a remedy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.utils.serialization import Key


@dataclass(frozen=True, slots=True)
class ValidationIssue:
    """A defect or ambiguity in a dataset."""

    severity: Annotated[Literal["question", "error", "warning"], Key("severity")]
    """A question or an error blocks training and evaluation; a warning does not."""
    code: Annotated[str, Key("code")]
    message: Annotated[str, Key("message")]
    remedy: Annotated[str, Key("remedy")]
    paths: Annotated[tuple[Path, ...], Key("paths")] = ()
    option: Annotated[str, Key("option")] = ""
    """The command-line option that answers a question."""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}" + (f" Answer with {self.option}" if self.option else "")


IssueCallback = Callable[[ValidationIssue], None]


def format_paths(paths: Sequence[Path]) -> str:
    """Format up to three paths as `parent/name`, followed by the number of remaining paths."""
    listed_paths = ", ".join(f"{path.parent.name}/{path.name}" for path in paths[:3])
    return listed_paths if len(paths) <= 3 else f"{listed_paths} and {len(paths) - 3} more"


def create_unreadable_issue(path: Path, error_message: str, is_skipped: bool) -> ValidationIssue:
    """Return the warning for a video that is skipped (`is_skipped`) or only partly read."""
    outcome = "is left out" if is_skipped else "is used as far as it can be read"
    return ValidationIssue(
        "warning",
        "unreadable",
        f"{path} {outcome}: {error_message}.",
        "Export it again, or delete it.",
        (path,),
    )


def raise_blocking_issues(issues: Iterable[ValidationIssue]) -> None:
    """Raise one exception for all questions and errors: UsageError if all are questions, else UserError."""
    if blocking_issues := [issue for issue in issues if issue.severity != "warning"]:
        error_type = (
            UsageError if all(issue.severity == "question" for issue in blocking_issues) else UserError
        )
        raise error_type("\n".join(map(str, blocking_issues)))
