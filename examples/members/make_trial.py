"""Write offers.csv: made-up members of a gym, offered a class, a discount or nothing, by lot."""

import csv
import random

MEMBERS = 10_000


def effect(offer, age, visits):
    if offer == "class":
        return 15 if age > 50 and visits > 5 else -8
    return (15 if visits <= 5 else -12) if offer == "discount" else 0


def members(rng):
    for _ in range(MEMBERS):
        age, visits = rng.randint(18, 75), rng.randint(0, 20)
        plan, offer = (
            rng.choice(["monthly", "yearly"]),
            rng.choice(["class", "discount", "nothing"]),
        )
        spend = 60 + 5 * visits + age / 2 + 30 * (plan == "yearly") + effect(offer, age, visits)
        yield age, visits, plan, offer, 1 / 3, round(rng.gauss(spend, 20), 2)


if __name__ == "__main__":
    with open("offers.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["age", "visits", "plan", "action", "propensity", "spend"])
        writer.writerows(members(random.Random(0)))
