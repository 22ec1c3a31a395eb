"""REINFORCE with a baseline, on linear features (Sutton and Barto, sections 13.3, 13.4 and 13.7).

For each step of an episode, the box of section 13.4 does:

    δ ← G − v̂(S)
    θ ← θ + α γᵗ δ ∇ ln π(A|S, θ)

Here a batch of episodes gives one step of θ, whose direction and size are those of the natural
gradient (Kakade, 2001). That is what spares the user from tuning α.

Row t of `x` holds the features of S(t). θ has a column for each action, or for each number of a
continuous action, and the preferences are h = xθ. So ∇ ln π is the outer product of x with
∂ ln π / ∂h, which is called the score.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mcrl.core.arrays import Array, Floats

# Where π is nearly certain its scores vanish, and F would then allow a step of any size.
_LEAST_SCORE = 0.05


def softmax(h: Floats) -> Floats:
    """Equation 13.2. An action that is not legal has the preference −∞."""
    weights: Floats = np.exp(h - h.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def softmax_scores(h: Floats, actions: Array) -> Floats:
    """Equation 13.9: 1 for the action that was taken, less each action's probability."""
    scores = -softmax(h)
    scores[np.arange(len(h)), actions] += 1
    return scores


def gaussian_scores(h: Floats, actions: Floats, sigma: float) -> Floats:
    """Section 13.7: (A − μ) / σ², where the mean μ is the preference."""
    return (actions - h) / sigma**2


def policy_gradient(x: Floats, scores: Floats, delta: Floats, discounts: Floats) -> Floats:
    """The mean over the steps of γᵗ δ ∇ ln π(A|S, θ). `discounts` is γᵗ."""
    return x.T @ (scores * (discounts * delta)[:, None]) / len(x)


def natural_step(x: Floats, scores: Floats, gradient: Floats, divergence: float) -> Floats:
    """The change of θ that gains most, among those that move π by this KL divergence.

    It lies along F⁻¹∇, where F is the mean of ∇ ln π ∇ ln πᵀ. The mean of F's diagonal is added
    to that diagonal, so that θ moves little where the batch says little.
    """
    sizes = np.maximum((scores**2).sum(axis=1), _LEAST_SCORE)
    damping = (x**2).sum(axis=1) @ sizes / len(x) / gradient.size

    def times_fisher(change: Floats) -> Floats:
        along = ((x @ change.reshape(gradient.shape)) * scores).sum(axis=1, keepdims=True)
        product: Floats = (x.T @ (scores * along)).ravel() / len(x) + damping * change
        return product

    fisher = LinearOperator((gradient.size, gradient.size), times_fisher, dtype=float)
    direction: Floats = cg(fisher, gradient.ravel(), rtol=1e-3, maxiter=100)[0]
    gain = max(float(direction @ gradient.ravel()), 1e-12)
    return direction.reshape(gradient.shape) * float(np.sqrt(2 * divergence / gain))
