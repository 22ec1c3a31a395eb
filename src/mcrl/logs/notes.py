"""Saying what was read."""

import os
from collections import defaultdict

from mcrl.core.figures import counted
from mcrl.logs.log import Log
from mcrl.logs.part import Parts

_MOST_NAMED = 4


def describe(log: Log, parts: Parts | None, horizon: int | None) -> list[str]:
    notes = []
    if not log.has("step") and not log.one_step:
        notes.append(
            "The log has no step column, so each episode's rows are taken in file order. "
            "If a column gives their order, name it with --column step=NAME."
        )
    rows = "" if parts is None else f"{counted(parts.rows, 'row')} from "
    notes.append(f"Read {rows}{_sources(log)}. Columns: {log.list_roles()}.")
    if log.empty_files:
        notes.append(f"Passed over as empty: {_some([str(path) for path in log.empty_files])}.")
    return notes + _remarks(log) + _endings(log, parts, horizon)


def _sources(log: Log) -> str:
    names = [sheet.name for sheet in log.sheets]
    if len(names) == 1:
        return names[0] if log.name in names[0] else f"1 file, {names[0]}"
    count = counted(len(log.paths), "file")
    if len(names) > len(log.paths):
        count = f"{len(names):,} sheets of {count}"
    ids = ", each with its own ids" if log.choices.ids_per_file else ""
    folder = os.path.join(log.name, "")
    return f"{count}{ids} ({_some([name.removeprefix(folder) for name in names])})"


def _remarks(log: Log) -> list[str]:
    sheets = defaultdict(list)
    for sheet in log.sheets:
        for remark in sheet.remarks:
            sheets[remark].append(sheet.name)
    return [
        remark if len(names) == len(log.sheets) else f"{_some(names)}: {remark}"
        for remark, names in sheets.items()
    ]


def _endings(log: Log, parts: Parts | None, horizon: int | None) -> list[str]:
    if parts is not None and parts.left_out:
        return [
            f"Left out: {counted(parts.left_out, 'episode')} that began too late to have had "
            f"{horizon} steps before the log ends. The others are taken as complete up to there."
        ]
    if log.has("terminated"):
        return []
    if log.one_step:
        return ["Each row is taken as a complete episode."]
    note = "The log has no terminated column, so its episodes are taken as complete"
    note += " unless truncated." if log.has("truncated") else "."
    if parts is not None and parts.running:
        note += (
            f" They began together, and about {parts.running:,} may still have been running, so "
            "the value counts rewards only until the log ends."
        )
    return [note]


def _some(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 2], "…", names[-1]]
    return "; ".join(names) if any(", " in name for name in names) else ", ".join(names)
