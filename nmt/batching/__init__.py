"""Pairs to rows, rows to updates, and an update to each worker's shard. No TensorFlow."""
