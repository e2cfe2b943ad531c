"""Rebuilds the alarm and fault sounds, and the application's PNG icon: `python resources/generate.py`."""

import wave
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

RESOURCES_DIRECTORY = Path(__file__).parent
SAMPLE_RATE_HZ = 22_050
ICON_SIZE_PX = 256


def synthesize_tone(frequency_hz: float, duration_s: float, silence_s: float) -> np.ndarray:
    """Return a tone followed by silence. Harmonics make it audible on small speakers and easy to locate."""
    time = np.arange(round(duration_s * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    samples = sum(np.sin(2 * np.pi * frequency_hz * n * time) / n for n in (1, 2, 3, 4))
    envelope = np.minimum(1, np.minimum(time / 0.012, (duration_s - time) / 0.04))
    return np.concatenate([samples * envelope, np.zeros(round(silence_s * SAMPLE_RATE_HZ))])


def write_sound(name: str, tones: list[np.ndarray], amplitude: float) -> None:
    """Write sounds/`name`.wav, with a peak of `amplitude` from 0 to 1."""
    samples = np.concatenate(tones)
    with wave.open(str(RESOURCES_DIRECTORY / "sounds" / f"{name}.wav"), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE_HZ, 0, "NONE", ""))
        file.writeframes((samples / np.abs(samples).max() * amplitude * 32_767).astype("<i2").tobytes())


def write_icon() -> None:
    """Render icons/app.svg to icons/app.png."""
    image = QImage(ICON_SIZE_PX, ICON_SIZE_PX, QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(str(RESOURCES_DIRECTORY / "icons" / "app.svg")).render(painter)
    image.save(str(RESOURCES_DIRECTORY / "icons" / "app.png"))


if __name__ == "__main__":
    # The alarm is fast, high and rising, and the fault is slow, low and falling, so operators can distinguish
    # them.
    rising = [
        synthesize_tone(740, 0.13, 0.05),
        synthesize_tone(932, 0.13, 0.05),
        synthesize_tone(1109, 0.2, 0.16),
    ]
    write_sound("alarm", rising * 2, amplitude=0.9)
    write_sound("fault", [synthesize_tone(440, 0.3, 0.08), synthesize_tone(330, 0.45, 0.05)], amplitude=0.6)
    write_icon()
