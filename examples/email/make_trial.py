"""Write trial.csv: made-up customers of a shop, each sent one of two offers or nothing, by lot."""

import csv
import random

CUSTOMERS = 64_000
BUYS = {"nothing": 0.006, "newsletter": 0.008, "voucher": 0.014}
LOYALTY = {"new": 0.5, "returning": 1.5}


def customers(rng):
    for _ in range(CUSTOMERS):
        history, offer = rng.choice(list(LOYALTY)), rng.choice(list(BUYS))
        buys = rng.random() < BUYS[offer] * LOYALTY[history]
        yield history, offer, 1 / len(BUYS), round(buys * rng.lognormvariate(4.3, 0.8), 2)


if __name__ == "__main__":
    with open("trial.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["history", "action", "propensity", "revenue"])
        writer.writerows(customers(random.Random(1)))
