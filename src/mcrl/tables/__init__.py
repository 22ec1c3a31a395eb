"""Table files and frames, read as people save them and written safely."""
