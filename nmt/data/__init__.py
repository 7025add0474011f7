"""Text, to tokens, to a cache on disk, to rows, to updates. Nothing here imports TensorFlow."""
