"""Stepping many environments together, with one call of a batched policy for all."""
