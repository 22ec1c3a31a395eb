"""Chunks, workers, stopping and checkpoints."""
