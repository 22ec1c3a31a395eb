"""From policies' probabilities to their scores, with known propensities or estimated ones."""

from collections.abc import Sequence

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.covariates import overlap
from mcrl.covariates.estimates import CaseEstimates
from mcrl.covariates.fitting import Fitter
from mcrl.covariates.scores import Aim, fit_policy


def fitted(
    fitter: Fitter, titles: Sequence[str], aims: Sequence[Aim], known: Floats | None
) -> CaseEstimates:
    checks = None
    if known is None:
        aims = [_with_every_action(fitter, *each) for each in zip(aims, titles, strict=True)]
        checks = overlap.checked(fitter, aims, titles)
        propensities = list(map(fitter.of_logged_actions, fitter.propensities))
    else:
        propensities = [known] * len(fitter.families)
    ways = list(zip(fitter.families, propensities, strict=True))
    fits = [[fit_policy(fitter, family, aim, e) for family, e in ways] for aim in aims]
    return CaseEstimates(fitter.cases, aims, fits, checks)


def _with_every_action(fitter: Fitter, aim: Aim, title: str) -> Aim:
    """Overlap is about the actions that were not taken."""
    if aim.chances is not None:
        return aim
    if fitter.width != 2 or aim.taken.max() > 1 + 1e-9:
        raise McrlError(
            f"{title} is a column, which does not say what it would do in place of the logged "
            "action, so its overlap cannot be checked. With --estimate-propensities that takes "
            "two actions. Give it as a function."
        )
    second = np.where(fitter.cases.episodes.actions, aim.taken, 1 - aim.taken).clip(0, 1)
    return Aim(aim.taken, np.column_stack([1 - second, second]).round(12))
