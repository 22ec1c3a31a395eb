"""The textbook's update rules, over arrays. They know no environment and no file."""
