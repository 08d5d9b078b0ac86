"""What is measured of a model. A view is immutable, is computed at most once, and may be `Missing`."""
