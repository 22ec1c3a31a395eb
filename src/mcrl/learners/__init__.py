"""What learns from episodes, and makes the result: prediction, comparison and control."""
