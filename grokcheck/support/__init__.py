"""Plumbing: arrays and devices, files, progress, and the state of the process."""
