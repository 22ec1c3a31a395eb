"""A log of decisions: one row a step."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.logs import fingerprints, limits
from mcrl.logs.blocks import Scratch
from mcrl.logs.cells import reading
from mcrl.logs.finding import find_files, names_tables, would_find
from mcrl.logs.formats import format_of, local_path
from mcrl.logs.frames import is_frame
from mcrl.logs.list_rows import ListRows, holds_lists
from mcrl.logs.minari_dataset import MinariSheet, is_minari
from mcrl.logs.observations import Observer, find_observer
from mcrl.logs.opening import open_sheets
from mcrl.logs.part import LogPart, Parts
from mcrl.logs.roles import (
    FLAG_ROLES,
    ROLES,
    SEGMENT,
    assign_roles,
    check_columns,
    expected_names,
    require,
)
from mcrl.logs.rows import RowReader, may_be_continuous
from mcrl.logs.sheet import Columns, EmptyFile, Sheet
from mcrl.logs.splitting import gather_blocks, split
from mcrl.logs.text import check_encoding
from mcrl.logs.unfinished import leave_out_unfinished


@dataclass(frozen=True)
class Choices:
    """What the user said of how to read a log: the options of `read_log`."""

    columns: Columns = field(default_factory=dict)
    one_step: bool = False
    sheets: tuple[str, ...] = ()
    encoding: str | None = None
    ids_per_file: bool = False
    complete: bool = False

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}


class Log:
    """Logged episodes whose columns have been given their roles. `read_log` makes one.

    Attributes:
        name: What messages call the log.
        paths: Its files, in the order in which they are read.
        columns: The columns of each role that the log has.
        one_step: Whether each row is an episode.
    """

    def __init__(self, source: Any, choices: Choices) -> None:
        self.choices, self._folder = choices, os.getcwd()
        self.paths: list[Path] = []
        self.empty_files: list[Path] = []
        if is_minari(source) or is_frame(source):
            self._source, self._searched = source, []
            expected = expected_names(choices.columns)
            sheets = [MinariSheet(source)] if is_minari(source) else open_sheets(source, expected)
            self.name = sheets[0].name
        else:
            self._source = _as_paths(source)
            self._searched = [local_path(each).absolute() for each in self._source]
            more = f" and {len(self._source) - 1:,} more" if self._source[1:] else ""
            self.name = os.fspath(self._source[0]) + more
            sheets = list(self._open_files())
        if choices.sheets and "excel" not in map(format_of, self.paths):
            raise McrlError(f"--sheet does not apply to {self.name}, which is no Excel workbook.")
        with reading(self.name):
            self.sheets = [self._with_roles(sheet) for sheet in sheets]
        self.columns: Columns = {}
        for sheet in self.sheets:
            for role, names in sheet.roles.items():
                self.columns.setdefault(role, names)
        self.one_step = choices.one_step and "episode" not in self.columns

    def _open_files(self) -> Iterator[Sheet]:
        """A file with nothing in it is passed over, unless all are so."""
        choices, files = self.choices, find_files(self._source)
        expected = expected_names(choices.columns)
        for path in files:
            try:
                sheets = open_sheets(path, expected, choices.sheets, choices.encoding)
            except EmptyFile:
                self.empty_files.append(path)
                if len(self.empty_files) == len(files):
                    raise
            else:
                self.paths.append(path.absolute())
                for sheet in sheets:
                    sheet.add_folders(path)
                    yield sheet

    def _with_roles(self, sheet: Sheet) -> Sheet:
        sheet.roles = assign_roles(sheet, self.choices.columns, self.choices.one_step)
        if "reward" in sheet.roles and holds_lists(sheet, sheet.roles["reward"][0]):
            return ListRows(sheet, assign_roles(sheet, self.choices.columns, one_step=False))
        return sheet

    def reopen(self, choices: Choices) -> "Log":
        has_moved = self._searched and self._folder != os.getcwd()
        return Log(self._searched if has_moved else self._source, choices)

    def with_columns(self, columns: Columns) -> "Log":
        """For roles that follow from a run's other options."""
        return self.reopen(replace(self.choices, columns=self.choices.columns | columns))

    def __repr__(self) -> str:
        files = f" ({len(self.paths):,} files)" if len(self.paths) > 1 else ""
        each = "; each row is an episode" if self.one_step else ""
        return f"<Log {self.name}{files}: {self.list_roles() or 'no column has a role'}{each}>"

    def list_roles(self) -> str:
        """Each role, with its columns where they are named otherwise in any file."""
        pairs = (
            (role, s.roles[role])
            for role in (*ROLES, SEGMENT)
            for s in self.sheets
            if role in s.roles
        )
        named = (role if names == [role] else f"{role}={'+'.join(names)}" for role, names in pairs)
        return ", ".join(dict.fromkeys(named))

    def has(self, role: str) -> bool:
        return role in self.columns

    @property
    def may_hold_densities(self) -> bool:
        with reading(self.name):
            return self.has("target_propensity") and all(map(may_be_continuous, self.sheets))

    def require(self, *roles: str) -> None:
        """Refuse a log in which some file has no column for one of these roles."""
        for role in roles:
            if role != "episode" or not self.one_step:
                require(self.sheets, role)

    def would_read(self, path: PathLike) -> bool:
        """Whether a file written at this path would be taken up by reading the same source."""
        target = Path(os.path.expanduser(path))
        return any(would_find(source, target) for source in self._searched)

    def fingerprint(self) -> str:
        """A digest of the data and its roles. Names and dates of files do not enter it."""
        return fingerprints.current(self)

    def has_fingerprint(self, saved: str) -> bool:
        """Whether this is the log that had this digest, here or in mcrl 0.1."""
        return saved == fingerprints.current(self) or saved == fingerprints.first_release(self)

    @cached_property
    def observer(self) -> Observer:
        """Gives a policy that is a function the log's states as the environment gave them."""
        chosen = self.choices.columns.get("state")
        with reading(self.name):
            for sheet in (sheet for sheet in self.sheets if "state" in sheet.roles):
                columns = sheet.roles["state"]
                is_whole = not chosen or assign_roles(sheet, {}, True).get("state") == columns
                if (observer := find_observer(sheet, columns, is_whole)) != Observer():
                    return observer
        return Observer()

    @contextmanager
    def parts(self, roles: Iterable[str] = (), horizon: int | None = None) -> Iterator[Parts]:
        """Split the log into parts of whole episodes, which can be loaded until the block ends.

        Only `roles` are read and checked, beside the reward, episode, step and end flags. If the
        export cut episodes short, those that began too late for the `horizon` are left out.
        """
        needed = {"reward", *roles, *filter(self.has, ("step", *FLAG_ROLES))}
        used = tuple(
            r for r in (*ROLES, SEGMENT) if r in needed or (r == "episode" and not self.one_step)
        )
        self.require(*used)
        with Scratch() as scratch:
            with reading(self.name):
                parts = self._split(used, scratch)
                if not self.choices.complete:
                    leave_out_unfinished(parts, horizon)
            yield parts

    def _split(self, roles: Sequence[str], scratch: Scratch) -> Parts:
        reader = RowReader(self.sheets, roles, self.choices.ids_per_file)
        blocks = gather_blocks(self.sheets, reader, scratch)
        if not blocks:
            raise McrlError(f"{self.name} has no rows, so there is nothing to estimate from.")
        observer = self.observer if "state" in roles else Observer()
        parts = Parts(split(LogPart(self.name, blocks, reader, observer), scratch))
        way = f"dealt by Polars {pl.__version__}" if parts[0].is_dealt else "in order"
        parts.split = f"{way} {limits.PART_ROWS} {fingerprints.reading_options(self)}"
        parts.rows = sum(map(len, blocks))
        return parts


def _as_paths(source: object) -> Sequence[PathLike]:
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not sources or not all(isinstance(each, str | os.PathLike) for each in sources):
        raise McrlError(
            "A log is a file, a glob, a folder, a list of files, a Polars or pandas frame or a "
            f"Minari dataset, and this {type(source).__name__} is none of those."
        )
    return sources


def is_log(source: object) -> bool:
    """Whether a source is meant as a log. A file that it names need not exist."""
    return isinstance(source, Log) or is_frame(source) or is_minari(source) or names_tables(source)


def read_log(
    source: object,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    one_step: bool = False,
    sheets: str | Sequence[str] | None = None,
    encoding: str | None = None,
    ids_per_file: bool = False,
    complete: bool = False,
) -> Log:
    """Open a log of decisions, with one row a step, for `predict`, `compare` or `control`.

    Only the columns are found now. The rows are read and checked when the log is used.

    Args:
        source: A CSV, TSV, Parquet, JSON, JSON Lines or Excel file; a glob, folder or list of
            them; a Polars or pandas frame; a Minari dataset, or "minari:ID" for a local one.
        columns: The column for each role, such as `{"reward": "click"}`. The roles are
            episode, step, state, action, reward, propensity, target_propensity, terminated,
            truncated, cluster and covariate; episode, state, cluster and covariate can take a list.
            A column named after its role needs no entry, whatever its letter case, and nor do
            state_0, state_1, ...
        one_step: Take each row as a whole episode, ignoring any episode and step columns.
        sheets: The sheets of each workbook to read, where more than one holds a log.
        encoding: That of text files, if it is not UTF-8, UTF-16 or Windows-1252.
        ids_per_file: Take the same id in two files, or two sheets, for two episodes.
        complete: Vouch that every episode had ended when a log without end flags was exported.

    Raises:
        McrlError: The source cannot be read, a role is unknown, or a named column is absent.
    """
    check_encoding(encoding)
    titles = tuple(sheets) if isinstance(sheets, list | tuple) else (sheets,)
    titles = tuple(dict.fromkeys(str(title) for title in titles if title is not None))
    chosen = check_columns(columns, one_step)
    choices = Choices(chosen, one_step, titles, encoding, ids_per_file, complete)
    if not isinstance(source, Log):
        return Log(source, choices)
    if not choices.given():
        return source
    choices = replace(source.choices, **choices.given())
    chosen = check_columns(source.choices.columns | chosen, choices.one_step)
    return source.reopen(replace(choices, columns=chosen))
