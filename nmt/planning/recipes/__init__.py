"""Defaults as data: from the user's keys and facts about the corpus or a model, to more keys."""
