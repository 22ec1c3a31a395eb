"""The textbook's tasks, as models and as Gymnasium environments."""
