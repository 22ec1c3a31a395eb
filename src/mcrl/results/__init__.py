"""What the public functions return, and the file that it is saved in."""
