"""Image, tracking and rule algorithms. They do no I/O and read no clock, so results are reproducible."""
