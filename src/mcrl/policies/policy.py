"""The public face of a policy, whatever form it was given in."""

import hashlib
import os
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, expanded
from mcrl.core.labels import Label, Timed, from_text, show, to_label
from mcrl.core.user_code import is_reference, load_reference, name_of
from mcrl.logs import write_table
from mcrl.options.groups import Calling
from mcrl.policies.batched import BatchRule, ModelRule, model_in
from mcrl.policies.binding import Binding
from mcrl.policies.files import ANY_OTHER, AT_RANDOM, policy_frame, read_policy
from mcrl.policies.json_files import JsonRule, read_rule, write_rule
from mcrl.policies.linear import Continuous, LinearRule
from mcrl.policies.resets import reset_of
from mcrl.policies.rules import (
    UNIFORM,
    ArrayRule,
    ColumnRule,
    ConstantRule,
    FeatureRule,
    FunctionRule,
    RankedActions,
    Rule,
    TableRule,
)
from mcrl.policies.tree import STEPS_TAKEN, TreeRule

_MODEL_FILES = (".zip", ".pt", ".pth", ".pkl")


class Policy:
    """A way of choosing actions. Every function that takes a policy also takes these forms.

    Args:
        form: `"uniform"`; `"always:ACTION"`; `"column:NAME"`, for a log's column of its
            probabilities of the logged actions; a dict from each state to an action, or to a dict
            or list of probabilities; an array of `[S]` actions or `[S, A]` probabilities; a
            function of the observation that returns an action or probabilities; a model with a
            `predict` like that of Stable-Baselines3; `"file.py:name"`; a table file or frame; the
            JSON file of a learned policy; or the result of `control` or `solve`.
        actions: The actions' labels. A uniform policy chooses among them, and without them among
            all that the source has.
        state_names: Column names for the parts of a state.
        name: What to call the policy in results.
        reset: For a function with memory: what to call before each episode, or False for nothing.
            By default it is its own `reset`, or that of the object that holds its memory.
        batched: The function takes a stack of observations, and gives a stack of actions or of
            probabilities.
        deterministic: False has a model draw its actions, in place of taking the likeliest.
    """

    def __init__(
        self,
        form: Any = "uniform",
        *,
        actions: Sequence[Label] = (),
        state_names: Sequence[str] = (),
        name: str = "",
        reset: Callable[[], object] | Literal[False] | None = None,
        batched: bool = False,
        deterministic: bool | None = None,
    ) -> None:
        if is_reference(form):
            form, name = load_reference(form), name or form
        if isinstance(getattr(form, "policy", None), Policy):
            form = form.policy
        self.actions, self.state_names = list(actions), tuple(state_names)
        self.action_names: tuple[str, ...] = ()  # where an action is a dict
        self._table_source: Any = None  # read once the source's own column names are known
        self._rule: Rule | None = None
        self._bound: Binding | None = None
        if isinstance(form, Policy):
            self._table_source, self._rule = form._table_source, form._rule
            self.actions = self.actions or form.actions
            self.state_names = self.state_names or form.state_names
            self.action_names, default_name = form.action_names, form.name
        elif isinstance(form, str) and form.strip().lower() == "uniform":
            self._rule, default_name = Rule(), "uniform"
        elif isinstance(form, str) and (named := _named_rule(form)) is not None:
            self._rule, default_name = named, form.strip()
        elif (learned := read_rule(form)) is not None:
            self._rule, default_name = learned, os.fspath(form)
        elif isinstance(form, str | os.PathLike):
            if not os.path.exists(expanded(form)):
                raise McrlError(
                    f"There is no policy file {os.fspath(form)}. A policy is 'uniform', "
                    "always:ACTION, column:NAME, a table file, or file.py:name."
                )
            if os.fspath(form).lower().endswith(_MODEL_FILES):
                raise McrlError(
                    f"{os.fspath(form)} looks like a saved model, and loading one can run code. "
                    "Load it yourself, and pass the model or file.py:name for it."
                )
            self._table_source, default_name = form, os.fspath(form)
        elif type(form).__name__ in ("DataFrame", "LazyFrame"):
            self._table_source, default_name = form, "a table"
        else:
            self._rule, default_name = _rule_of(form, reset)
        self.name: str = name or default_name
        if isinstance(self._rule, LinearRule) and not isinstance(self._rule.actions, Continuous):
            self.actions = self.actions or list(self._rule.actions)
            self.action_names = tuple(self._rule.action_names)
        if reset is not None or batched:
            self._rule = _as_function(self._rule, reset, batched)
        if deterministic is not None:
            if not isinstance(self._rule, ModelRule):
                raise McrlError("deterministic= is for a model, which has a predict method.")
            self._rule = ModelRule(self._rule.model, bool(deterministic), self._rule.own_reset)

    @property
    def is_table_file(self) -> bool:
        return self._table_source is not None

    @property
    def draws_actions(self) -> bool:
        """Whether it is a model that samples them, so that their probabilities are unknown."""
        return self._rule is not None and self._rule.draws_actions

    @property
    def rule(self) -> Rule:
        if self._rule is None:
            self._rule = read_policy(self._table_source, self.state_names)
        return self._rule

    def rule_for(
        self,
        states: Sequence[Label] | None,
        actions: Sequence[Label],
        state_names: Sequence[str],
        action_name: str = "",
    ) -> Rule:
        """The policy as it applies to a source with these states, actions and column names."""
        if self._table_source is not None:
            return read_policy(self._table_source, state_names or self.state_names, action_name)
        rule = self.rule
        if type(rule) is Rule and self.actions and set(self.actions) != set(actions):
            return TableRule({}, dict.fromkeys(self.actions, 1 / len(set(self.actions))))
        if isinstance(rule, ArrayRule) and states is not None:
            if len(rule.array) == len(states) and rule.array.ndim <= 2:
                return ArrayRule(rule.array, states)
            if not isinstance(states[0], tuple) or rule.array.ndim < len(states[0]):
                raise McrlError(
                    f"The policy is an array of shape {rule.array.shape}, but there are "
                    f"{len(states):,} states. Give one action, or one row of probabilities, each."
                )
        return rule

    def probabilities(
        self, state: Any, step: int | None = None, *, legal: Sequence[Any] | None = None
    ) -> dict[Label, float]:
        """The actions that may be taken, each with its probability.

        Args:
            step: The number of steps taken so far, on which a policy for a horizon depends.
            legal: The actions that are legal now, where that is not all of them.
        """
        if isinstance(self.rule, TreeRule) and step is None and isinstance(state, Mapping):
            step = state.get(STEPS_TAKEN)
        if self.rule.timed and step is None:
            raise McrlError("This policy was made for a horizon: pass the step as well.")
        binding = self._binding()
        label = to_label(state) if step is None else Timed(step, to_label(state))
        choice = binding.choice(label, state, None if legal is None else binding.numbers(legal))
        if choice is None:
            raise McrlError(f"The policy does not cover state {show(label)}.")
        if not choice:
            raise McrlError("A uniform policy must know its actions: Policy('uniform', actions=…).")
        return {binding.actions[action]: chance for action, chance in choice.items()}

    def __call__(
        self, state: Any, step: int | None = None, *, legal: Sequence[Any] | None = None
    ) -> Any:
        """An action for the state, drawn at random if the policy has several."""
        if self.rule.is_continuous or (isinstance(self.rule, ModelRule) and legal is None):
            return self.rule.answer(None, state)
        chances = self.probabilities(state, step, legal=legal)
        actions: list[Any] = list(chances)
        action = random.choices(actions, list(chances.values()))[0] if actions[1:] else actions[0]
        return dict(zip(self.action_names, action, strict=True)) if self.action_names else action

    def reset(self) -> None:
        """Tell a policy with memory that an episode begins."""
        self._binding().reset()

    @property
    def table(self) -> pl.DataFrame:
        """The state's columns, `action` and, unless every choice is certain, `probability`."""
        return self._frame(for_file=False)

    def _frame(self, for_file: bool) -> pl.DataFrame:
        rule = self.rule
        if isinstance(rule, ArrayRule) and rule.array.ndim <= 2:
            rule = TableRule(dict(enumerate(rule.array)))
        if (table := rule.table) is None or not table.states:
            raise McrlError(f"The policy {self.name} lists no states, so it has no table.")
        answers = dict(zip(table.states, table.answers, strict=True))
        if table.has_otherwise and table.lists_otherwise:
            answers[ANY_OTHER] = table.otherwise
        binding = Binding(table, self.actions, open_actions=True)

        def rows(state: Label, answer: Any) -> Mapping[Label, float]:
            if isinstance(answer, RankedActions):
                return answer.ranks
            return {AT_RANDOM: 1} if answer is UNIFORM else binding.labelled(answer, state)

        listed = {state: rows(state, answer) for state, answer in answers.items()}
        return policy_frame(listed, rule, self.state_names, for_file=for_file)

    def save(self, path: PathLike) -> None:
        """Write a table as CSV or Parquet, or a tree or weights as JSON, for `policy=` to read."""
        if isinstance(self.rule, JsonRule):
            write_rule(self.rule, path)
        else:
            write_table(self._frame(for_file=True), path)

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"

    def _binding(self) -> Binding:
        if self._bound is None:
            self._bound = Binding(self.rule, self.actions, open_actions=True)
        return self._bound


def as_policy(form: object) -> Policy | None:
    return None if form is None else Policy(form)


def policies_of(options: Calling, *roles: str, **others: Any) -> dict[str, Policy | None]:
    """The options' policies, with --batched and --no-deterministic given to those they fit."""
    forms = others | {role: vars(options)[role] for role in roles}
    policies = {role: as_policy(form) for role, form in forms.items()}
    for name, kind, what in (
        ("batched", FunctionRule, "function"),
        ("deterministic", ModelRule, "model"),
    ):
        fitting = [role for role, each in policies.items() if each and isinstance(each._rule, kind)]
        if not fitting:
            options.refuse(f"where no policy is a {what}", name)
        for role in fitting if options.given(name) else ():
            policies[role] = Policy(policies[role], **{name: vars(options)[name]})
    return policies


def _as_function(rule: Rule | None, reset: Any, batched: bool) -> Rule:
    if not isinstance(rule, FunctionRule) or not (reset in (None, False) or callable(reset)):
        option = "batched=True is" if reset is None else "reset= takes a function or False,"
        raise McrlError(f"{option} for a policy that is a function.")
    if isinstance(rule, JsonRule):
        return rule
    if isinstance(rule, ModelRule):
        return (
            rule if reset is None else ModelRule(rule.model, not rule.draws_actions, reset or None)
        )
    kind = BatchRule if batched or rule.batched else FunctionRule
    return kind(rule.function, rule.reset if reset is None else reset or None)


def fingerprint(rule: Rule) -> str:
    """What identifies a policy in a saved run. A function is known only by how it acts."""
    if isinstance(rule, FeatureRule):
        return fingerprint(rule.table)
    content: Any = type(rule).__name__
    if isinstance(rule, TableRule):
        content = sorted(map(repr, zip(rule.states, rule.answers, strict=True))), rule.otherwise
    elif isinstance(rule, ArrayRule):
        content = rule.array.tolist()
    elif isinstance(rule, ConstantRule | ColumnRule):
        content = rule
    elif isinstance(rule, TreeRule):
        content = rule.trees
    elif isinstance(rule, LinearRule):
        content = rule.store()
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _named_rule(text: str) -> Rule | None:
    kind, colon, rest = (part.strip() for part in text.partition(":"))
    if not colon or kind.lower() not in ("always", "column") or os.path.exists(expanded(text)):
        return None
    if not rest:
        raise McrlError(
            f"Say which, as in {kind}:{'ACTION' if kind.lower() == 'always' else 'NAME'}."
        )
    return ConstantRule(from_text(rest)) if kind.lower() == "always" else ColumnRule(rest)


def _rule_of(form: Any, reset: object) -> tuple[Rule, str]:
    if isinstance(form, Rule):
        return form, "a table"
    if isinstance(form, defaultdict) and form.default_factory is not None:
        otherwise = form.default_factory()
        return TableRule(form, {None: 1.0} if otherwise is None else otherwise), "a dict"
    if isinstance(form, Mapping):
        return TableRule(form), "a dict"
    if (model := model_in(form)) is not None:
        own = reset_of(model.predict) if reset is None and hasattr(model, "reset") else None
        return ModelRule(model, True, own), f"a {type(model).__name__} model"
    if callable(form):
        return FunctionRule(form, reset_of(form) if reset is None else None), name_of(form)
    if type(form).__name__ == "Series" and hasattr(form, "index"):  # in pandas, it holds the states
        return TableRule(form.to_dict()), "a table"
    try:
        array = np.array(form)
    except ValueError:  # its answers differ in shape
        return TableRule(dict(enumerate(form))), "a list"
    if array.ndim > 0:
        return ArrayRule(array), "an array"
    raise McrlError(
        f"{show(form)} is not a policy. Give 'uniform', a dict, an array, a function of the state, "
        "a model with a predict method, file.py:name or a table file."
    )
