"""What each column of a log is for."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.logs.header import Expected
from mcrl.logs.numbers import as_flags
from mcrl.logs.sheet import Columns, Sheet, plain_name

ROLES = (
    "episode",
    "step",
    "state",
    "action",
    "reward",
    "propensity",
    "target_propensity",
    "terminated",
    "truncated",
    "cluster",
    "covariate",
)
SEGMENT = "segment"  # the role of the column of --by, which no column takes unasked
LABEL_ROLES = ("episode", "state", "action", "cluster", SEGMENT)
FLAG_ROLES = ("terminated", "truncated")
# Gym's flag for an episode that either ended or was cut.
DONE = ("done", "dones", "isdone", "islast")
_OTHER_NAMES = {
    "terminated": (
        *("terminateds", "terminal", "terminals", "termination", "terminations"),
        *("isterminal", "isterminated", *DONE),
    ),
    "truncated": (
        *("truncateds", "timeout", "timeouts", "truncation", "truncations"),
        *("istimeout", "istruncated", "timedout", "timelimit.truncated"),
    ),
}
_REPEATABLE = ("episode", "state", "cluster", "covariate")
_ORDERING = ("episode", "step")
_STATE_PART = re.compile(r"state([0-9]{1,5})")
_ADVICE = {
    "episode": " If each row is a whole episode, one decision and its reward, pass --one-step.",
    "propensity": (
        " A propensity is the probability with which the logging policy chose the logged action."
        " It is needed to reweigh the log towards another policy, and has to be recorded when"
        " the action is chosen: if one of two was picked at random, it is 0.5. If it"
        " was not, name all that was known before each decision with --column covariate=NAME, and"
        " pass --estimate-propensities."
    ),
}


def check_columns(columns: Mapping[str, str | Sequence[str]] | None, one_step: bool) -> Columns:
    """The user's choice of columns, as lists under our own spelling of the roles."""
    if not isinstance(columns, Mapping | None):
        raise McrlError("columns must map roles to names, such as {'reward': 'click'}.")
    known = {plain_name(role): role for role in ROLES}
    chosen: Columns = {}
    for given, value in (columns or {}).items():
        role = known.get(plain_name(str(given)))
        if role is None:
            raise McrlError(
                f"{show(given)} is not a role. Pass --column ROLE=NAME, where ROLE is one of "
                f"{', '.join(ROLES)}."
            )
        names = list(value) if isinstance(value, list | tuple) else [value]
        chosen[role] = [*chosen.get(role, []), *map(str, names)]
        if not names or (len(chosen[role]) > 1 and role not in _REPEATABLE):
            raise McrlError(
                f"The role {role} was given {len(chosen[role])} columns. Each role takes one, "
                "and only episode, state, cluster and covariate can take more."
            )
    return {role: names for role, names in chosen.items() if not (one_step and role in _ORDERING)}


def expected_names(chosen: Columns) -> Expected:
    states = [f"state_{part}" for part in range(10)]
    others = [name for names in (*_OTHER_NAMES.values(), *chosen.values()) for name in names]
    telling = [name for role in ("episode", "reward") for name in chosen.get(role, [role])]
    roles = [role for role in ROLES if role not in ("cluster", "covariate")]
    return Expected([*roles, *states, *others], telling)


def assign_roles(sheet: Sheet, chosen: Columns, one_step: bool) -> Columns:
    found: Columns = {}
    taken = {plain_name(name) for names in chosen.values() for name in names}
    for role in (*ROLES, SEGMENT):
        if role in chosen:
            found[role] = list(dict.fromkeys(map(sheet.require, chosen[role])))
        elif (
            (one_step and role in _ORDERING)
            or role in (SEGMENT, "covariate")
            or (role == "cluster" and role in taken)
        ):
            continue
        elif column := sheet.find(role):
            found[role] = [column]
        elif role == "state" and (parts := _state_parts(sheet)):
            found[role] = parts
        elif role in FLAG_ROLES and not one_step and (flag := _other_flag(sheet, role, taken)):
            found[role] = [flag]
    return found


def is_by_other_name(role: str, names: Sequence[str], chosen: Columns) -> bool:
    return role not in chosen and plain_name(names[0]) in _OTHER_NAMES.get(role, ())


def _other_flag(sheet: Sheet, role: str, taken: set[str]) -> str | None:
    """A column such as `done`, unless it holds something else: `timeout` may be in seconds."""
    free = set(map(plain_name, sheet.columns)) - taken
    for column in (sheet.require(name) for name in _OTHER_NAMES[role] if name in free):
        sample = sheet.sample(column)
        if sample.dtype.is_nested():
            return column
        if sample.dtype == pl.String:  # The first item stands for a list.
            sample = sample.str.strip_chars("[] ").str.replace(", .*", "")
        if 2 * as_flags(sample).null_count() <= len(sample):
            return column
    return None


def _state_parts(sheet: Sheet) -> list[str]:
    numbered = [
        (int(part[1]), sheet.require(part[0]))
        for column in sheet.columns
        if (part := _STATE_PART.fullmatch(plain_name(column)))
    ]
    return [column for _, column in sorted(numbered)]


def require(sheets: Sequence[Sheet], role: str) -> None:
    for sheet in sheets:
        if role not in sheet.roles:
            raise McrlError(
                f"{sheet.name} has no {role} column. {sheet.list_columns()} Name the one that "
                f"holds it with --column {role}=NAME.{_ADVICE.get(role, '')}"
            )
