"""Beam search and sampling over a model's next-token scores.

On a CPU the host steers them (`search.py`). On a GPU each is one compiled program
(`compiled_search.py`), made from the graph that a SavedModel has (`graph_search.py`).
"""
