"""Beam search and sampling over a model's next-token scores."""
