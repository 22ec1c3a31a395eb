"""mcrl on a log: `log_with_mcrl.py LOG POLICY GAMMA ESTIMATOR...` prints the estimates."""

import json
import sys

import mcrl


def main(log, policy, gamma, *estimators):
    options = {"gamma": float(gamma), "progress": False}
    values = [mcrl.predict(log, policy, estimator=name, **options).value for name in estimators]
    print(json.dumps(values))


if __name__ == "__main__":
    main(*sys.argv[1:])
