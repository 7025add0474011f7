"""Speed and memory, measured on whole commands. docs/benchmarks.md has the current figures."""
