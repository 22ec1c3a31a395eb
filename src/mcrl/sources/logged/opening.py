"""From a log in files or in a frame to the source that suits the options."""

from importlib.util import find_spec
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.logs import Log, is_log, read_log
from mcrl.logs.roles import SEGMENT
from mcrl.logs.sheet import plain_name
from mcrl.options.groups import Fitting, LogReading
from mcrl.options.option import Options, declared
from mcrl.options.verbs import Learning, policy_forms
from mcrl.policies.json_files import read_rule
from mcrl.policies.policy import Policy
from mcrl.policies.tree import TreeRule
from mcrl.sources.base import Source
from mcrl.sources.logged.table_source import TableSource
from mcrl.sources.request import Request


def log_named(options: Options) -> Log | None:
    """The log that is the options' source, if it is one."""
    given = vars(options)["source"]
    return read_log(given, **options.among(LogReading)) if is_log(given) else None


def open_log(given: Any, request: Request) -> Source | None:
    options = request.options
    if request.factory is not None or not is_log(given):
        return None
    options.refuse("to a log", "env_args", "envs", "features", "set_state", "masks")
    log = read_log(given, **options.among(LogReading))
    if (by := vars(options).get("by")) is not None:
        log = log.with_columns({SEGMENT: [by]})
        for role in ("action", "reward"):
            if log.columns.get(role) == log.columns[SEGMENT]:
                raise McrlError(
                    f"--by names the log's {role}. A segment must be settled before the action."
                )
    if not isinstance(options, Learning) or not fits_models(log, options):
        return TableSource(log, vars(options).get("bins"))
    if find_spec("sklearn") is None:
        raise McrlError('Covariates need scikit-learn: pip install "mcrl[covariates]".')
    from mcrl.sources.logged.case_source import CaseSource

    names = [*log.columns.get("covariate", ())]
    # What a tree does not test may still be a cause of the logged actions.
    needs_all = options.estimate_propensities and not names
    for tree in _trees(options):
        tested = [name for name in tree.covariates if name in tree.columns]
        names += tree.covariates if needs_all or not (tested or names) else tested
    names = list({plain_name(name): name for name in reversed(names)}.values())[::-1]
    return CaseSource(log.with_columns({"covariate": names}) if names else log, options)


def fits_models(log: Log, options: Options) -> bool:
    return (
        log.has("covariate") or any(map(options.given, declared(Fitting))) or bool(_trees(options))
    )


def _trees(options: Options) -> list[TreeRule]:
    """The policies that are trees, which bring the names of their own covariates."""
    forms = policy_forms(options)
    policies = (getattr(form, "policy", form) if hasattr(form, "rules") else form for form in forms)
    rules = (
        each.rule if isinstance(each, Policy) and not each.is_table_file else read_rule(each)
        for each in policies
    )
    return [rule for rule in rules if isinstance(rule, TreeRule)]
