"""How often each policy's catch-all row gave its answer."""

from collections.abc import Mapping


class CatchAlls(dict[str, tuple[int, int]]):
    """By the policy's title: the steps that fell to its catch-all, out of how many."""

    def merge(self, other: Mapping[str, tuple[int, int]]) -> None:
        for title, (fell, steps) in other.items():
            before = self.get(title, (0, 0))
            self[title] = before[0] + int(fell), before[1] + int(steps)

    def notes(self) -> list[str]:
        return [
            f"{title} answered from its catch-all in {_share(fell, steps)} of steps "
            f"({fell:,} of {steps:,})."
            for title, (fell, steps) in self.items()
        ]


def _share(some: int, of: int) -> str:
    return f"{100 * some / max(of, 1):.3g}%"
