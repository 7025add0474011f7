"""The model's steps for a program that XLA compiles whole, as on a GPU.

There, time goes into moving tensors. Left alone, XLA keeps all that the two passes share, in
float32, and nobody can tell how much. So each step here says by fences what lies in memory.
"""
