"""Accepting a camera's changed TLS certificate in its connection form."""

from contextlib import closing

from lightanomaly.live.connection_test import capture_test_image
from lightanomaly.ui.cameras.connection import ConnectionForm
from lightanomaly.ui.widgets.banner import Banner
from tests.support.tls_camera import HttpCamera, create_server_context
from tests.support.window import wait_until


def test_changed_certificate_is_shown_and_can_be_trusted(qtbot, window):
    banner = Banner()
    form = ConnectionForm(window.context, banner)
    qtbot.addWidget(form)
    with closing(HttpCamera(create_server_context())) as camera:
        capture_test_image(camera.url)
        camera.tls_context = create_server_context()
        form.address_field.setText(camera.url)
        form.test_button.click()
        wait_until(qtbot, lambda: "SHA-256" in banner.get_text() and not form.trust_button.isHidden())
        form.trust_button.click()
        wait_until(qtbot, lambda: banner.get_text() == "The camera works.")
