"""Episodes that were played already: logs, and episodes in memory."""
