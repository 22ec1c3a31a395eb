"""The mcrl command."""
