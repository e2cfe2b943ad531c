"""Resumable background scans of the recording library, and their stored scores."""
