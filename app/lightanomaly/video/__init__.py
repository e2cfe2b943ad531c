"""Video input and output: file, network and webcam sources, decoding, encoding and playback."""
