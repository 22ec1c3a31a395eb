"""Write calls.csv: made-up members of a gym, whom its staff chose to call or not, with no lot."""

import csv
import math
import random

MEMBERS = 6000
EFFECT = 10  # of a call, on what a member spends


def members(rng):
    for _ in range(MEMBERS):
        age, visits = rng.randint(18, 75), rng.randint(0, 20)
        plan = rng.choice(["monthly", "yearly"])
        is_called = rng.random() < 1 / (1 + math.exp((visits - 8) / 5))  # mostly those who lapse
        spend = 60 + 5 * visits + age / 2 + 30 * (plan == "yearly") + EFFECT * is_called
        yield age, visits, plan, "call" if is_called else "wait", round(rng.gauss(spend, 20), 2)


if __name__ == "__main__":
    with open("calls.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["age", "visits", "plan", "action", "spend"])
        writer.writerows(members(random.Random(0)))
