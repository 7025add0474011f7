"""Translating, scoring and evaluating text with a model."""
