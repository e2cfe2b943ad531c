"""The state of one open camera or file, partitioned by writer."""

import math
import time

from lightanomaly.incidents.clip_recorder import ClipRecorder
from lightanomaly.live.analysis.output import AnalysisOutput
from lightanomaly.live.analysis.stats import ThroughputStats
from lightanomaly.live.api.snapshots import ModelInputPreview
from lightanomaly.live.capture.preview_buffer import PreviewBuffer
from lightanomaly.live.capture.rewind_buffer import RewindBuffer
from lightanomaly.live.orientation import create_orientation_detector
from lightanomaly.live.source_config import PipelineConfig, SourceConfig
from lightanomaly.settings.schema import Camera

_INPUT_PREVIEW_TIMEOUT_S = 2.0
"""A live camera renders its model input for this long after each request."""


class SourceState:
    """Connects a source's reader, its stream processor and the engine API. Any thread may read it.

    Attributes:
        config: Immutable; replaced through `set_config` by the holder of `SourceManager.lock` or, in a
            shard, by the worker's message loop.
        output: Written by the stream processor or, for a camera in a shard, by its proxy.
        stats: Counters, each with one writer.
        preview_buffer: Filled by the reader.
        clip_recorder: Filled by the reader. None unless this process reads a live camera.
        orientation_detector: Updated by the pipeline and, before a file plays, by its reader.
        rewind_buffer: Filled by the reader. For a camera in a shard, it holds only the memory limit.
        is_closed: Set once, when the reader is stopped.
        baseline_fit_progress: From 0 to 1 while the command handler fits a baseline; otherwise None.
    """

    def __init__(
        self, config: SourceConfig, is_live: bool, clip_recorder: ClipRecorder | None = None
    ) -> None:
        self.id = config.camera.id
        self.is_live = is_live
        self.output = AnalysisOutput()
        self.stats = ThroughputStats()
        self.preview_buffer = PreviewBuffer()
        self.clip_recorder = clip_recorder
        self.rewind_buffer = RewindBuffer(self.id)
        self.orientation_detector = create_orientation_detector(config)
        self.is_closed = False
        self.baseline_fit_progress: float | None = None
        self._input_preview_request_time = -math.inf
        self.set_config(config)

    @property
    def config(self) -> SourceConfig:
        """The current configuration."""
        return self._config

    @property
    def camera(self) -> Camera:
        """The camera settings of the current configuration."""
        return self._config.camera

    @property
    def pipeline_config(self) -> PipelineConfig:
        """The pipeline inputs of the current configuration."""
        return self._config.pipeline_config

    @property
    def is_input_preview_requested(self) -> bool:
        """Whether `request_input_preview` was called recently."""
        return time.monotonic() - self._input_preview_request_time < _INPUT_PREVIEW_TIMEOUT_S

    def set_config(self, config: SourceConfig) -> None:
        """Replace the configuration and apply its privacy zones to previews and clips."""
        self._config = config
        self.preview_buffer.set_zones(config.zones)
        self.rewind_buffer.set_zones(config.zones)
        if self.clip_recorder:
            has_main_stream = bool(config.camera.main_source)
            self.clip_recorder.apply_settings(config.clip_settings, config.zones, has_main_stream)

    def request_input_preview(self) -> ModelInputPreview:
        """Return the latest model input and request further updates."""
        self._input_preview_request_time = time.monotonic()
        return self.output.get_input_preview(self._config.zones)
