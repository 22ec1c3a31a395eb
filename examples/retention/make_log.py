"""Write decisions.csv: three months of offers to the made-up customers of a subscription."""

import csv
import random

CUSTOMERS, MONTHS = 2000, 3
OLD_RULE = {
    "active": {"nothing": 0.8, "email": 0.1, "discount": 0.1},
    "idle": {"nothing": 0.5, "email": 0.25, "discount": 0.25},
}
RENEWS = {
    "active": {"nothing": 0.9, "email": 0.88, "discount": 0.95},
    "idle": {"nothing": 0.4, "email": 0.5, "discount": 0.9},
}
PRICE = {"nothing": 20, "email": 20, "discount": 14}


def decisions(rng):
    for customer in range(1, CUSTOMERS + 1):
        for month in range(1, MONTHS + 1):
            usage = rng.choice(["active", "idle"])
            chances = OLD_RULE[usage]
            (offer,) = rng.choices(list(chances), list(chances.values()))
            renews = rng.random() < RENEWS[usage][offer]
            yield customer, month, usage, offer, PRICE[offer] * renews, chances[offer]
            if not renews:
                break


if __name__ == "__main__":
    with open("decisions.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["customer", "step", "state", "action", "revenue", "propensity"])
        writer.writerows(decisions(random.Random(2)))
