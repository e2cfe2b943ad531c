"""The time grid on which readers select frames for analysis."""

from dataclasses import dataclass

from lightanomaly.vision.sampling import TICKS_PER_STEP, get_tick_index, get_tick_start_s


@dataclass(frozen=True, slots=True)
class SamplingPolicy:
    """All that a reader needs to know about the model. The first frame of each tick is analyzed."""

    interval_s: float
    """Duration of one tick."""
    ticks_per_step: int = TICKS_PER_STEP
    """The first tick of each step is scored; the others only extend the model's frame history."""

    def get_tick_index(self, time_s: float) -> int:
        """Return the index of the tick that contains the media time `time_s`."""
        return get_tick_index(time_s, self.interval_s)

    def count_ticks(self, duration_s: float) -> int:
        """Return the number of ticks in `duration_s`, rounded to the nearest integer."""
        return round(duration_s / self.interval_s)

    def compute_next_step_delay_s(self, time_s: float) -> float:
        """Return the time from `time_s` to the start of the next scored tick."""
        next_step_tick = (self.get_tick_index(time_s) // self.ticks_per_step + 1) * self.ticks_per_step
        return get_tick_start_s(next_step_tick, self.interval_s) - time_s
