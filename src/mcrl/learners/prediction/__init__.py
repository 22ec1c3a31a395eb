"""The learner of one policy's values, and the intervals that go with them."""
