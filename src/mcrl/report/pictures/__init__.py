"""One module for each family of pictures. Only these import Matplotlib."""
