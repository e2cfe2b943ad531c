"""The second stage: pretrained backbones that confirm or dismiss the first stage's candidates."""
