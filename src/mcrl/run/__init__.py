"""Taking a learner through a source's chunks: the loop, workers and checkpoints."""
