"""Pairs to rows, rows to updates, and an update to each worker's shard. No TensorFlow.

A `mixture` orders the pairs of `tokenized_corpus`es; `packing` puts them in rows of a few `shapes`;
`updates` cuts those into updates; and `shards` reads one worker's rows into a `batch`.
"""
