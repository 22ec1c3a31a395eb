"""The public functions: each checks its arguments, runs, and builds a result."""
