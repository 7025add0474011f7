"""The Transformer, its loss and its decoding. `layout` and `freezing` need no TensorFlow."""
