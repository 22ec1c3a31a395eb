"""Summaries that merge, and the intervals drawn from them."""
