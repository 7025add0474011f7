"""The verbs of `nmt-main`. Each takes the config and the parsed flags."""
