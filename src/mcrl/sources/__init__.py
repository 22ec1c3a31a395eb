"""Models, environments and simulators, turned into episodes."""
