"""Sources whose states are numbered, and whose episodes come from compiled code."""
