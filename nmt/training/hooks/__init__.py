"""All that a run does between updates. Each is a `Hook`, like a user's; the loop lists them."""
