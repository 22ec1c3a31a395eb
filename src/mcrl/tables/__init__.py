"""Tables in files and frames: reading them as people have them, and writing them safely."""

from mcrl.tables.table import Table, read_table
from mcrl.tables.writing import check_table_path, write_table, write_tables

__all__ = ["Table", "check_table_path", "read_table", "write_table", "write_tables"]
