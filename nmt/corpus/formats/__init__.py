"""Which text of a file makes a pair. Each format has a module with `read(file, reading)`."""
