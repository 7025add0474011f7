"""Pairs to rows, rows to updates, and an update to each worker's shard. No TensorFlow.

In the order of the data: `encoding` writes a `tokenized_corpus`; a `mixture` orders its pairs;
`packing` puts them in rows of a few `shapes`; `updates` cuts those into updates; and `shards`
reads the tokens of one worker's rows into a `batch`.
"""
