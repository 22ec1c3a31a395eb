"""The loop of every run: take what was learned from each chunk in order, maybe stop, maybe save."""

from mcrl.core.progress import Progress
from mcrl.run.checkpoint import Checkpoint
from mcrl.run.feeds import Feed
from mcrl.run.learner import Learner
from mcrl.run.stopping import Stop


def run(feed: Feed, learner: Learner, stop: Stop, checkpoint: Checkpoint, title: str) -> None:
    source, begin = feed.source, checkpoint.next_chunk
    if begin:  # a saved run may have had enough already
        previous = next(source.chunks(stop.episodes, begin - 1), None)
        if previous is None or learner.has_enough(stop, previous):
            return
    length = source.length(stop.episodes)
    with Progress(title, length, feed.workers.progress) as progress:
        for chunk, part in feed.parts(source.chunks(stop.episodes, begin)):
            with checkpoint.passing(chunk):
                learner.merge(part)
            by_steps = getattr(learner, "steps", 0) / stop.steps * (length or 0)
            progress.update(max(chunk.first + chunk.size, int(by_steps)), learner.episodes)
            if learner.has_enough(stop, chunk):
                return
            checkpoint.save_if_due()
