"""Logs of decisions and other tables: reading them as people have them, and writing them safely."""

from mcrl.logs.episodes import LoggedEpisodes
from mcrl.logs.log import Log, is_log, read_log
from mcrl.logs.part import LogPart
from mcrl.tables import Table, check_table_path, read_table, write_table, write_tables
from mcrl.tables.labelled import label_column, state_columns

__all__ = [
    "Log",
    "LogPart",
    "LoggedEpisodes",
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
