"""Runs `.tflite` models with LiteRT."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from lightanomaly.inference.bundle import Bundle, BundleError

_MAX_INTERPRETERS_PER_THREAD = 12
"""Bounds memory when models are switched. The oldest interpreter is evicted."""
_thread_local = threading.local()
_allocation_lock = threading.Lock()
_first_load_flag = threading.Lock()
"""Acquired by the first load in the process, and never released."""


class LiteRtModel:
    """A model with one input, one output and a batch size of 1. It may be called from any thread."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        self._path = bundle.get_file_path(name)
        self._cache_key = bundle.manifest.files[name]

    def __call__(self, values: NDArray[np.generic]) -> NDArray[np.float32]:
        # Interpreters are not thread-safe, so each thread has its own, shared by all sources on that thread.
        interpreters = vars(_thread_local).setdefault("interpreters", {})
        if self._cache_key not in interpreters:
            if len(interpreters) >= _MAX_INTERPRETERS_PER_THREAD:
                del interpreters[next(iter(interpreters))]
            interpreters[self._cache_key] = _load_interpreter(self._path)
        interpreter, input_index, output_index = interpreters[self._cache_key]
        interpreter.tensor(input_index)()[0] = values
        interpreter.invoke()
        result: NDArray[np.float32] = interpreter.get_tensor(output_index)[0]
        return result


def _load_interpreter(path: Path) -> tuple[Interpreter, int, int]:
    """Return an interpreter, and the indices of its input and output tensors."""
    try:
        interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        with _allocation_lock, _suppress_delegate_banner():
            interpreter.allocate_tensors()
    except (OSError, ValueError, RuntimeError) as error:
        raise BundleError(f"The network {path} cannot be run: {error}") from None
    return (
        interpreter,
        interpreter.get_input_details()[0]["index"],
        interpreter.get_output_details()[0]["index"],
    )


@contextmanager
def _suppress_delegate_banner() -> Iterator[None]:
    """Redirect stderr during the first load, when LiteRT logs its delegate.

    It has no option to disable that.
    """
    if not _first_load_flag.acquire(blocking=False) or sys.__stderr__ is None:
        yield
        return
    saved_stderr = os.dup(2)
    with Path(os.devnull).open("wb") as null_device:
        os.dup2(null_device.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved_stderr, 2)
        os.close(saved_stderr)
