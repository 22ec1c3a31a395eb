"""Sources that are stepped in Python: any environment, and any simulator."""
