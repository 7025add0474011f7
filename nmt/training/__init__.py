"""Carries a plan out.

`driver` takes a run through its stages, `loop` takes one stage through its updates, and `learner`
makes one update. Everything else that a run does is one of the `hooks`.
"""
