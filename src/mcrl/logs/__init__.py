"""Tables of logged decisions, checked and turned into episodes."""
