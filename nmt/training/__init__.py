"""A training run: `plan` settles everything before step 1, and `loop` carries it out."""
