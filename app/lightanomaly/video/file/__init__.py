"""Video files: discovery, demuxing, seeking, and recordings that span several files."""
