"""Draws bounding boxes and a caption on an image."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from lightanomaly.settings.paths import get_resources_directory
from lightanomaly.vision.detections import Box, Image

_BOX_COLOR, _LABEL_BACKGROUND_COLOR = (255, 64, 72), (194, 31, 39)


@cache
def _load_font(font_size_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(get_resources_directory() / "fonts" / "Inter-SemiBold.ttf", font_size_px)


def annotate_image(rgb: Image, caption: str, boxes: Iterable[tuple[Box, str]]) -> Image:
    """Return an annotated copy of `rgb`.

    Args:
        caption: Drawn at the bottom, because recorders overlay their own timestamp at the top.
        boxes: Boxes in fractions of the image, each with its label.
    """
    image = Pillow.fromarray(rgb)
    width, height = image.size
    font_size_px = max(10, min(width, height) // 28)
    image_draw, font = ImageDraw.Draw(image), _load_font(font_size_px)
    label_height_px = round(font_size_px * 1.5)

    def draw_label(left: float, top: float, text: str, fill: tuple[int, int, int]) -> None:
        text = " ".join(text.split())
        label_width_px = font.getlength(text) + font_size_px * 0.8
        left, top = max(0, min(left, width - label_width_px)), max(0, top)
        image_draw.rectangle((left, top, left + label_width_px, top + label_height_px), fill)
        image_draw.text(
            (left + font_size_px * 0.4, top + label_height_px / 2), text, "white", font, anchor="lm"
        )

    for box, label in boxes:
        corners = [
            round(coordinate * size_px) for coordinate, size_px in zip(box, image.size * 2, strict=True)
        ]
        image_draw.rectangle(corners, outline=_BOX_COLOR, width=max(2, font_size_px // 7))
        if label:
            draw_label(corners[0], corners[1] - label_height_px, label, _LABEL_BACKGROUND_COLOR)
    if caption:
        draw_label(0, height - label_height_px, caption, (0, 0, 0))
    return np.asarray(image)
