"""Runs TensorFlow code in a child process, because TensorFlow and LiteRT cannot be loaded together."""

import importlib
import multiprocessing
import os
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from lightanomaly.settings import paths
from lightanomaly.utils.child_process import initialize_child_process
from lightanomaly.utils.errors import UserError


def run_with_tensorflow(
    target: str, *arguments: object, on_message: Callable[[Any], None] = lambda _: None
) -> Any:
    """Call a function in a spawned process with deterministic TensorFlow, and return its result.

    The child re-imports the caller's main script, which therefore must not import LiteRT at module level.

    Args:
        target: `module:function`. It is called with `arguments` and a `send_message` callback.
        on_message: Receives each sent message, on the calling thread.

    Raises:
        UserError: The function raised an exception, or the process died.
    """
    log_path = paths.get_log_directory() / "training.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_target, args=(sender, log_path, target, arguments), daemon=True)
    process.start()
    sender.close()
    try:
        while (message := receiver.recv())[0] == "message":
            on_message(message[1])
    except EOFError:
        process.join()
        message = "error", f"its process ended with status {process.exitcode}, perhaps for lack of memory"
    finally:
        process.kill()
        process.join()
        receiver.close()
    if message[0] == "error":
        raise UserError(f"Training failed: {message[1]} (details are in {log_path})")
    return message[1]


def _run_target(pipe: Connection, log_path: Path, target: str, arguments: tuple[object, ...]) -> None:
    initialize_child_process()
    # TensorFlow writes to both streams from native code, and standard output is kept for JSON.
    with log_path.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    try:
        import tensorflow as tf

        # One thread makes the model independent of the core count, and leaves CPU for monitoring.
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.experimental.enable_op_determinism()
        module, name = target.split(":")
        function = getattr(importlib.import_module(module), name)
        pipe.send(("result", function(*arguments, lambda message: pipe.send(("message", message)))))
    except Exception as error:
        traceback.print_exc()
        pipe.send(("error", str(error).strip().partition("\n")[0] or type(error).__name__))
