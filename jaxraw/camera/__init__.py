"""A simulated camera as pure, jittable functions."""
