"""Command-line entry point. Each command is a lazily imported module with a `command` function."""

import importlib
import sys

from lightanomaly.cli.terminal_text import replace_control_characters
from lightanomaly.cli.wildcards import expand_wildcards
from lightanomaly.utils.errors import UsageError, UserError
from lightanomaly.utils.standard_streams import configure_standard_streams

COMMANDS = {
    "scan": "analyse files and folders as fast as possible",
    "monitor": "watch cameras without a window",
    "train": "train a model on labelled folders",
    "evaluate": "score a model on labelled folders",
    "incidents": "list or acknowledge incidents",
    "operators": "list, add, change or remove operators",
    "report": "write a shift report",
    "setup": "download and convert the pretrained weights",
    "certificates": "list cameras' TLS certificates, or accept a changed one",
    "backup": "write all state to one file",
    "restore": "restore the state from a backup",
    "doctor": "check what this machine can do",
}


def main() -> None:
    """Run the command named in `sys.argv`, or open the window. Exit with 2 on UsageError, 1 on UserError."""
    import multiprocessing

    configure_standard_streams()
    multiprocessing.freeze_support()
    import typer

    from lightanomaly.cli.url_arguments import redact_url_arguments

    arguments = redact_url_arguments(expand_wildcards(sys.argv[1:]))
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else None
    module = importlib.import_module(f"lightanomaly.cli.{name or 'window'}")
    epilog = (
        None
        if name
        else "\n\n".join(
            f"lightanomaly {command_name}: {summary}" for command_name, summary in COMMANDS.items()
        )
    )
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(epilog=epilog, context_settings={"help_option_names": ["-h", "--help"]})(module.command)
    try:
        app(arguments, prog_name=f"lightanomaly {name}" if name else "lightanomaly")
    except UserError as error:
        print(replace_control_characters(f"lightanomaly: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
