"""Files to sentence pairs: finding, reading, cleaning and auditing a corpus."""
