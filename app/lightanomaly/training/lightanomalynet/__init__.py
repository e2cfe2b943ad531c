"""Trains the paper's network with TensorFlow, in a child process."""
