"""The process, its machine, and one `Backend` for each kind of device."""
