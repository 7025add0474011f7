"""Which text of a file makes a pair. Each format has a module with `read(file, reading)`.

`finding` lists a corpus's files, `detection` picks each one's reader, and `parts` reads them in
turn. Tables and records choose their columns with `table`, `columns` and `labels`. The XML formats
share `xml` and `inline`. `po` and `xliff` also parse the files that `inference.catalogs` fills.
"""
