"""Logs of decisions and other tables: reading them as people have them, and writing them safely."""

from mcrl.logs.episodes import LoggedEpisodes
from mcrl.logs.label_columns import label_column, state_columns
from mcrl.logs.log import Log, is_log, read_log
from mcrl.logs.part import LogPart, Parts
from mcrl.logs.table import Table, read_table
from mcrl.logs.writing import check_table_path, write_table, write_tables

__all__ = [
    "Log",
    "LogPart",
    "LoggedEpisodes",
    "Parts",
    "Table",
    "check_table_path",
    "is_log",
    "label_column",
    "read_log",
    "read_table",
    "state_columns",
    "write_table",
    "write_tables",
]
