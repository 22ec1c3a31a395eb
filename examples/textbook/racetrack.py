"""Exercise 5.12: learn to take a right turn as fast as possible, on two tracks.

Each step costs 1, so a policy's value is minus its average time. One acceleration in ten fails, and
a car that leaves the track starts again. As the exercise asks, laps are drawn without the noise.

    python racetrack.py [PICTURE]
"""

import sys

from matplotlib.figure import Figure

import mcrl

TASK = "mcrl/Racetrack-v0"


def learn(track, episodes):
    return mcrl.control(TASK, env_args={"track": track}, episodes=episodes, seed=0)


def drive_without_noise(track, policy):
    return mcrl.predict(TASK, policy, env_args={"track": track, "noise": 0}, episodes=1000, seed=0)


def main(out="racetrack.png", episodes=3_000_000):
    figure = Figure(figsize=(6.8, 4.2), layout="constrained")
    axes = figure.subplots(1, 2, width_ratios=(2, 3))
    for ax, track in zip(axes, ("bend", "sweep"), strict=True):
        learned = learn(track, episodes)
        print(f"{track}: {-learned.value:.2f} steps a lap, and at best {-learned.optimum:.2f}")
        drive_without_noise(track, learned.policy).plot(ax=ax, title=track.capitalize())
    figure.savefig(out)


if __name__ == "__main__":
    main(*sys.argv[1:2])
