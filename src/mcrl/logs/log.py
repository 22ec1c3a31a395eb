"""A log of decisions: one row a step."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs.finding import find_files, names_tables
from mcrl.logs.minari_dataset import MinariSheet, is_minari
from mcrl.logs.part import LogPart
from mcrl.logs.planning import plan_parts
from mcrl.logs.roles import ROLES, Columns, assign_roles, check_columns, missing_role
from mcrl.tables.cells import Sheet, reading
from mcrl.tables.frames import MemorySheet, is_frame
from mcrl.tables.opening import open_sheet
from mcrl.tables.scratch import Scratch


class Log:
    """Logged episodes whose columns have been given their roles. `read_log` makes one.

    Attributes:
        name: What messages call the log.
        paths: Its files, in the order in which they are read.
        columns: The columns of each role that the log has.
        one_step: Whether each row is an episode.
    """

    def __init__(
        self, name: str, paths: list[Path], sheets: list[Sheet], chosen: Columns, one_step: bool
    ) -> None:
        self.name = name
        self.paths = paths
        self.one_step = one_step
        self._chosen = chosen
        self._sheets = [(sheet, assign_roles(sheet, chosen, one_step)) for sheet in sheets]
        self.columns: Columns = {}
        for _, columns in self._sheets:
            for role, names in columns.items():
                self.columns.setdefault(role, list(names))

    def __repr__(self) -> str:
        roles = [
            role if names == [role] else f"{role}={'+'.join(names)}"
            for role, names in self.columns.items()
        ]
        files = f" ({len(self.paths):,} files)" if len(self.paths) > 1 else ""
        each = "; each row is an episode" if self.one_step else ""
        return f"<Log {self.name}{files}: {', '.join(roles) or 'no column has a role'}{each}>"

    def has(self, role: str) -> bool:
        return role in self.columns

    def require(self, *roles: str) -> None:
        """Refuse a log in which some file has no column for one of these roles."""
        for role in roles:
            for sheet, columns in self._sheets:
                if role not in columns and not (role == "episode" and self.one_step):
                    raise missing_role(sheet, role)

    def fingerprint(self) -> str:
        """A digest of the data and its roles. Names and dates of files do not enter it."""
        digest = hashlib.sha256(json.dumps([self.columns, self.one_step]).encode())
        for path in self.paths:
            with reading(str(path)), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        sheet, columns = self._sheets[0]
        if not self.paths and columns and isinstance(sheet, MemorySheet):
            frame = sheet.load([name for names in columns.values() for name in names])
            with reading(self.name):
                for values in frame:
                    # A category hashes as its code, which depends on what else Polars has seen.
                    if values.dtype in (pl.Categorical, pl.Enum):
                        values = values.cast(pl.String)
                    digest.update(values.hash().to_numpy().tobytes())
        return digest.hexdigest()

    @contextmanager
    def parts(self, roles: Iterable[str] = ()) -> Iterator[Sequence[LogPart]]:
        """Split the log into parts of whole episodes, which can be loaded until the block ends.

        Only `roles` are read and checked, beside the reward, episode, step and end flags.
        """
        needed = {"reward", *roles, *filter(self.has, ("step", "terminated", "truncated"))}
        if not self.one_step:
            needed.add("episode")
        self.require(*sorted(needed, key=ROLES.index))
        sheets = [
            (sheet, {role: columns[role] for role in ROLES if role in needed})
            for sheet, columns in self._sheets
        ]
        with Scratch() as scratch:
            yield plan_parts(self.name, sheets, scratch)

    def _with_roles(self, chosen: Columns, one_step: bool) -> "Log":
        one_step = one_step or self.one_step
        chosen = check_columns(self._chosen | chosen, one_step)
        return Log(self.name, self.paths, [sheet for sheet, _ in self._sheets], chosen, one_step)


def is_log(source: object) -> bool:
    """Whether a source is meant as a log. A file that it names need not exist."""
    return isinstance(source, Log) or is_frame(source) or is_minari(source) or names_tables(source)


def read_log(
    source: object,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    one_step: bool = False,
) -> Log:
    """Open a log of decisions, with one row a step, for `predict`, `compare` or `control`.

    Only the headers are read now. The rows are read and checked when the log is used.

    Args:
        source: A CSV, TSV, Parquet, JSON Lines or Excel file; a glob, folder or list of them;
            a Polars or pandas frame; a Minari dataset, or "minari:ID" for a local one.
        columns: The column for each role, such as `{"reward": "click"}`. The roles are
            episode, step, state, action, reward, propensity, target_propensity, terminated and
            truncated; episode and state can take a list. A column named after its role needs
            no entry, whatever its letter case, and nor do state_0, state_1, ...
        one_step: Take each row as a whole episode, ignoring any episode and step columns.

    Raises:
        McrlError: The source cannot be read, a role is unknown, or a named column is absent.
    """
    chosen = check_columns(columns, one_step)
    if isinstance(source, Log):
        return source._with_roles(chosen, one_step) if chosen or one_step else source
    if is_minari(source) or is_frame(source):
        sheet = MinariSheet(source) if is_minari(source) else open_sheet(source)
        return Log(sheet.name, [], [sheet], chosen, one_step)
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not sources or not all(isinstance(each, str | os.PathLike) for each in sources):
        raise McrlError(
            "A log is a file, a glob, a folder, a list of files, a Polars or pandas frame or a "
            f"Minari dataset, and this {type(source).__name__} is none of those."
        )
    paths = find_files(sources)
    expected = [*ROLES, "state_0", *(name for names in chosen.values() for name in names)]
    name = os.fspath(sources[0]) + (f" and {len(sources) - 1:,} more" if sources[1:] else "")
    sheets = [open_sheet(path, expected) for path in paths]
    return Log(name, [path.absolute() for path in paths], sheets, chosen, one_step)
