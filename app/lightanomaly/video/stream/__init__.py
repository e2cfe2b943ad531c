"""Live sources: RTSP and HTTP streams, webcams, and ONVIF discovery."""
