"""gymnax spends much of its time on random keys, so here it gets a faster generator than JAX's."""

from functools import partial

import with_gymnax
from splitmix import GENERATOR

lake_prediction = partial(with_gymnax.lake_prediction, generator=GENERATOR)
