"""Training of the shipped models from labelled footage. It is for developers, and is not in the wheel."""
