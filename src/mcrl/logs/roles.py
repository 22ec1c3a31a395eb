"""What each column of a log is for."""

import re
from collections.abc import Mapping, Sequence

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.tables.cells import Sheet
from mcrl.tables.names import plain

Columns = dict[str, list[str]]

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
)
_REPEATABLE = ("episode", "state")
_ORDERING = ("episode", "step")
_STATE_PART = re.compile(r"state([0-9]{1,5})")
_ADVICE = {
    "episode": (
        " If each row is a whole episode, one decision and its reward, pass --one-step"
        " (in Python, one_step=True)."
    ),
    "propensity": (
        " A propensity is the probability with which the logging policy chose the logged action."
        " It is needed to reweigh the log towards another policy, and has to be recorded when"
        " the action is chosen: if one of two was picked at random, it is 0.5."
    ),
}


def check_columns(columns: Mapping[str, str | Sequence[str]] | None, one_step: bool) -> Columns:
    """The user's choice of columns, as lists under our own spelling of the roles."""
    if not isinstance(columns, Mapping | None):
        raise McrlError("columns must map roles to names, such as {'reward': 'click'}.")
    known = {plain(role): role for role in ROLES}
    chosen: Columns = {}
    for given, value in (columns or {}).items():
        role = known.get(plain(str(given)))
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
                "and only episode and state can take more."
            )
    return {role: names for role, names in chosen.items() if not (one_step and role in _ORDERING)}


def assign_roles(sheet: Sheet, chosen: Columns, one_step: bool) -> Columns:
    found: Columns = {}
    for role in ROLES:
        if role in chosen:
            found[role] = list(dict.fromkeys(map(sheet.require, chosen[role])))
        elif one_step and role in _ORDERING:
            continue
        elif column := sheet.find(role):
            found[role] = [column]
        elif role == "state" and (parts := _state_parts(sheet)):
            found[role] = parts
    return found


def _state_parts(sheet: Sheet) -> list[str]:
    numbered = [
        (int(part[1]), sheet.require(part[0]))
        for column in sheet.columns
        if (part := _STATE_PART.fullmatch(plain(column)))
    ]
    return [column for _, column in sorted(numbered)]


def missing_role(sheet: Sheet, role: str) -> McrlError:
    return McrlError(
        f"{sheet.name} has no {role} column. {sheet.list_columns()} Name the one that holds it "
        f"with --column {role}=NAME (in Python, columns={{'{role}': 'NAME'}})."
        f"{_ADVICE.get(role, '')}"
    )
