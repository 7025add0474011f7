"""Checkpoints on disk, and the run folder that holds them. Nothing here imports TensorFlow."""
