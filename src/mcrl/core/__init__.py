"""What every other folder shares: episodes, labels, errors and the compiler's settings."""
