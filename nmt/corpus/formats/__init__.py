"""Which text of a file makes a pair.

`finding` lists a corpus's files, and `files` gives each to its format's reader, a function of the
file and a `Reading`. The tables and records choose their two sides with `table` and `columns`.
"""
