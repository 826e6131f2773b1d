"""Filling a run folder: what is still to do, and which host does it."""
