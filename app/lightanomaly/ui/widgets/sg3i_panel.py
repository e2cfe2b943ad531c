"""The panel that previews the model inputs."""

from PySide6.QtWidgets import QWidget

from lightanomaly.ui.widgets.controls import create_vbox
from lightanomaly.ui.widgets.frame_view import FrameView
from lightanomaly.ui.widgets.text import ElidedLabel, set_accessible_description
from lightanomaly.vision.detections import Image


class Sg3iPanel(QWidget):
    """Shows the SG3I (three grayscale frames stacked as color channels) and the patch cropped from it."""

    def __init__(self) -> None:
        super().__init__()
        self.sg3i_view = FrameView("No picture")
        self.patch_view = FrameView("No picture")
        self.patch_view.is_smooth = False
        set_accessible_description(
            self.sg3i_view, "Three grey frames as red, green and blue: what is still stays grey"
        )
        set_accessible_description(self.patch_view, "The part of the picture that the network last looked at")
        self.setLayout(
            create_vbox(
                ElidedLabel("SG3I: motion shows as colour", "section"),
                self.sg3i_view,
                4,
                ElidedLabel("Patch: what the network sees", "section"),
                self.patch_view,
                spacing=4,
            )
        )

    def set_images(self, sg3i: Image | None, patch: Image | None) -> None:
        """Display both images; None shows a placeholder."""
        self.sg3i_view.set_image(sg3i)
        self.patch_view.set_image(patch)
        self.patch_view.set_placeholder("No picture" if sg3i is None else "Nothing to look at")
