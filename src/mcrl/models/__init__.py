"""Finite MDPs: their tables, their graphs and their exact solutions."""
