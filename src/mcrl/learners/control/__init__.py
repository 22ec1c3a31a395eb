"""The learners of a policy, and what `control` reports of them."""
