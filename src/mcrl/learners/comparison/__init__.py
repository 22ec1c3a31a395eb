"""Several policies side by side, for `compare` and `rank`."""
