"""Carries a plan out: `driver` runs the stages, `loop` one stage, and `learner` one update."""
