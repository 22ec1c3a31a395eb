"""Logs of decisions, turned into whole episodes a part at a time."""

from mcrl.logs.episodes import LoggedEpisodes
from mcrl.logs.log import Log, is_log, read_log
from mcrl.logs.part import LogPart

__all__ = ["Log", "LogPart", "LoggedEpisodes", "is_log", "read_log"]
