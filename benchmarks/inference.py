"""Measures one LightAnomalyNet inference in LiteRT, as deployed, against Keras with the same weights."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ResultRow, print_table
from lightanomaly.inference.bundle import load_bundle
from lightanomaly.training.lightanomalynet.tensorflow_process import run_with_tensorflow


def measure_median_ms(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median CPU time of `function` in ms, after one warm-up call."""
    function()
    times = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return 1000 * statistics.median(times)


def time_keras(weights_path: Path, patch: Any, _send: object) -> tuple[float, float, Any]:
    """Return the ms per `predict` and `predict_on_batch`, and the output. Runs in the TensorFlow process."""
    from lightanomaly.training.lightanomalynet.network import load_network

    model = load_network(weights_path, len(patch))
    batch = patch[np.newaxis].astype(np.float32)
    predict_ms = measure_median_ms(lambda: model.predict(batch, verbose=0), 50)
    return (
        predict_ms,
        measure_median_ms(lambda: model.predict_on_batch(batch), 300),
        model.predict_on_batch(batch)[0],
    )


def main() -> None:
    from lightanomaly.inference.litert import LiteRtModel

    bundle = load_bundle("lightanomalynet")
    size_px = bundle.manifest.input.patch_side
    patch = np.random.default_rng(0).integers(100, 140, (size_px, size_px, 3), np.uint8)
    target = "benchmarks.inference:time_keras"
    predict_ms, compiled_ms, expected = run_with_tensorflow(
        target, bundle.get_file_path("weights.npz"), patch
    )
    network = LiteRtModel(bundle, "network.tflite")
    ours_ms = measure_median_ms(lambda: network(patch), 2000)

    def create_row(description: str, baseline_ms: float, target: str = "") -> ResultRow:
        return ResultRow(
            description,
            f"{ours_ms:.3f} ms",
            f"{baseline_ms:.2f} ms",
            f"{baseline_ms / ours_ms:.0f}× faster",
            target,
        )

    print_table(
        [
            create_row("LiteRT against Keras predict", predict_ms, "50× faster"),
            create_row("LiteRT against Keras predict_on_batch", compiled_ms),
            ResultRow("largest difference in output", f"{np.abs(network(patch) - expected).max():.1e}"),
        ],
        "One inference on one thread, in processor time",
    )


if __name__ == "__main__":
    main()
