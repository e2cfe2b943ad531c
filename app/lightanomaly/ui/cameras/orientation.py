"""The orientation control of the camera settings."""

from PySide6.QtWidgets import QComboBox

from lightanomaly.vision.rotation import Rotation

_LABELS: dict[Rotation | None, str] = {
    None: "Detect automatically",
    0: "Upright",
    90: "Heads point left",
    180: "Upside down",
    270: "Heads point right",
}


class OrientationComboBox(QComboBox):
    """Selects `watch.rotate` by how standing people look in the camera's picture."""

    def __init__(self, rotation: Rotation | None) -> None:
        super().__init__()
        self.addItems(list(_LABELS.values()))
        self.setCurrentText(_LABELS[rotation])
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setAccessibleName("Orientation")
        self.setToolTip("How standing people look in the picture. Only the analysis is turned.")

    def show_detected_rotation(self, rotation: Rotation) -> None:
        """Name `rotation` in the automatic item. 0 is omitted, because it also applies before detection."""
        self.setItemText(0, _LABELS[None] + (f" ({_LABELS[rotation].lower()})" if rotation else ""))

    def get_rotation(self) -> Rotation | None:
        """Return the selected clockwise rotation, or None for detection."""
        return list(_LABELS)[self.currentIndex()]
