"""SCOPE-RL on a log: `log_with_scope_rl.py LOG POLICY GAMMA ESTIMATOR...` prints the estimates.

It has no reader, so it gets Polars, as mcrl does. It is asked for no interval.
"""

import json
import sys

import numpy as np
import polars as pl
from scope_rl.ope import OffPolicyEvaluation, discrete

ESTIMATORS = {
    "ordinary": discrete.TrajectoryWiseImportanceSampling,
    "weighted": discrete.SelfNormalizedTIS,
    "per-decision": discrete.PerDecisionImportanceSampling,
    "weighted-per-decision": discrete.SelfNormalizedPDIS,
}


def read_policy(path):
    rows = pl.read_csv(path)
    policy = np.zeros((rows["state"].max() + 2, rows["action"].max() + 1))
    policy[rows["state"], rows["action"]] = rows["probability"]
    policy[-1, 0] = 1  # an extra state for padding, whose steps have a weight of 1
    return policy


def read_padded(path):
    """SCOPE-RL needs every episode to be as long as the longest."""
    log = pl.read_csv(path) if path.endswith(".csv") else pl.read_parquet(path)
    episodes, length = log["episode"].max() + 1, log["step"].max() + 1
    padding = {"state": -1, "action": 0, "reward": 0.0, "propensity": 1.0}
    if len(log) == episodes * length:
        return episodes, length, {name: log[name].to_numpy() for name in padding}
    places = (log["episode"] * length + log["step"]).to_numpy()
    columns = {name: np.full(episodes * length, filler) for name, filler in padding.items()}
    for name, column in columns.items():
        column[places] = log[name].to_numpy()
    return episodes, length, columns


def main(log, policy, gamma, *names):
    policy = read_policy(policy)
    episodes, length, columns = read_padded(log)
    unused = ["action_dim", "state_dim", "state", "done", "terminal"]
    dataset = dict.fromkeys(unused) | {
        "n_trajectories": episodes,
        "step_per_trajectory": length,
        "action_type": "discrete",
        "n_actions": policy.shape[1],
        "action": columns["action"],
        "reward": columns["reward"],
        "pscore": columns["propensity"],
    }
    question = {
        "evaluation_policy_action_dist": policy.take(columns.pop("state"), axis=0),
        "evaluation_policy_action": None,
        "state_action_value_prediction": None,
        "initial_state_value_prediction": None,
        "on_policy_policy_value": None,
        "gamma": float(gamma),
    }
    estimators = [ESTIMATORS[name]() for name in names]
    # By default it drops each episode's last reward.
    evaluation = OffPolicyEvaluation(dataset, estimators, disable_reward_after_done=False)
    values = evaluation.estimate_policy_value({"new": question})["new"]
    print(json.dumps([values[estimator.estimator_name] for estimator in estimators]))


if __name__ == "__main__":
    main(*sys.argv[1:])
