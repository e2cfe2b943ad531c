"""Detects people in all the footage with DETR, giving model-labelled boxes. Only the boxes are stored."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from transformers import DetrForObjectDetection

TEACHER_MODEL = "facebook/detr-resnet-50"
_INPUT_SIZES_PX = {True: 448, False: 640}
"""By whether the dataset has falls. Those show one large person, so a smaller input suffices."""
_PERSON_CLASS_INDEX = 1
_MIN_SCORE = 0.15


class _FrameDataset(IterableDataset):
    """Yields frames at 5 Hz, or 10 Hz for falls. Fall datasets are also rotated, since DETR misses lying
    people.
    """

    def __init__(self, footage_directory: Path, videos: list[Path], has_falls: bool) -> None:
        self.footage_directory, self.videos, self.has_falls = footage_directory, videos, has_falls

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        cv2.setNumThreads(1)
        worker, size_px = get_worker_info(), _INPUT_SIZES_PX[self.has_falls]
        for number in range(worker.id, len(self.videos), worker.num_workers):
            video = self.videos[number]
            if (self.footage_directory / video.parts[0] / "fall").is_dir() != self.has_falls:
                continue
            capture = cv2.VideoCapture(str(self.footage_directory / video))
            interval_s = 0.1 if video.parent.name == "fall" else 0.2
            frame_stride = max(1, round(capture.get(cv2.CAP_PROP_FPS) * interval_s + 0.1))
            index = 0
            while capture.grab():
                if index % frame_stride == 0:
                    image = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
                    scale = size_px / max(image.shape)
                    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
                    canvas = np.zeros((size_px, size_px, 3), np.uint8)
                    canvas[: image.shape[0], : image.shape[1]] = image
                    for quarter_turns in (0, 1, 3) if self.has_falls else (0,):
                        yield (
                            np.rot90(canvas, quarter_turns).copy(),
                            np.array([number, index, quarter_turns], np.float32),
                        )
                index += 1


def _undo_rotation(boxes: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Convert center-format boxes on a counterclockwise-rotated image to corner format on the original."""
    x, y, width, height = boxes.T
    for _ in range(quarter_turns):
        x, y, width, height = 1 - y, x, height, width
    return np.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], axis=1)


@torch.inference_mode()
def label_people(footage_directory: Path, output_path: Path, teacher_model: str = TEACHER_MODEL) -> None:
    """Save rows of video index, frame index, quarter turns, score and box (fractions of the longer side).

    Each processed frame also has a row with score 0, which distinguishes an empty frame from a skipped one.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    precision = torch.float16 if device == "cuda" else torch.float32
    model = DetrForObjectDetection.from_pretrained(teacher_model).eval()
    model = model.to(device, precision, memory_format=torch.channels_last)
    mean = torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
    std = torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)
    videos = sorted(path.relative_to(footage_directory) for path in footage_directory.glob("*/*/*.mp4"))
    batch_size, workers = (64, 12) if device == "cuda" else (2, 1)
    rows = []
    loaders = (
        DataLoader(
            _FrameDataset(footage_directory, videos, falls),
            batch_size,
            num_workers=workers,
            pin_memory=device == "cuda",
        )
        for falls in _INPUT_SIZES_PX
    )
    for step, (images, keys) in enumerate(chain.from_iterable(loaders)):
        pixels = (images.to(device).permute(0, 3, 1, 2) / 255 - mean) / std
        model_output = model(pixel_values=pixels.to(precision))
        scores = model_output.logits.float().softmax(-1)[..., _PERSON_CLASS_INDEX].cpu().numpy()
        for key, score, boxes in zip(
            keys.numpy(), scores, model_output.pred_boxes.float().cpu().numpy(), strict=True
        ):
            keep_mask = score > _MIN_SCORE
            people = np.column_stack([score[keep_mask], _undo_rotation(boxes[keep_mask], int(key[2]))])
            people = np.vstack([np.zeros((1, 5), np.float32), people])
            rows.append(np.column_stack([np.tile(key, (len(people), 1)), people]))
        if step % 200 == 0:
            print(f"teacher: {len(rows)} frames", flush=True)
    table = np.vstack(rows).astype(np.float32)
    table[:, 3:] = np.round(table[:, 3:] * 1024) / 1024
    np.savez_compressed(output_path, videos=np.array([video.as_posix() for video in videos]), rows=table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage_directory", type=Path)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("--teacher", dest="teacher_model", default=TEACHER_MODEL)
    label_people(**vars(parser.parse_args()))
