"""Tasks that several benchmarks share."""

import gymnasium
import numpy as np
import scipy.sparse

import mcrl


class Unknown(gymnasium.Wrapper):
    """Changes nothing, but mcrl cannot know that, so it steps the environment."""


def random_model(states, length):
    """Two actions of three random outcomes each; a step ends the episode one time in `length`."""
    rng = np.random.default_rng(0)
    successors = np.column_stack(
        [rng.integers(states, size=(2 * states, 3)), [states] * 2 * states]
    )
    chances = np.tile([(1 - 1 / length) / 3] * 3 + [1 / length], 2 * states)
    rows = np.repeat(np.arange(2 * states), 4)
    shape = (2 * states + 2, states + 1)
    transitions = scipy.sparse.csr_array((chances, (rows, successors.ravel())), shape=shape)
    return mcrl.Model.from_arrays(transitions, rng.random((states + 1, 2)), terminal=[states])
