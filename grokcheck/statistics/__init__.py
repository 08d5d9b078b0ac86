"""Exact inference on times that are known only to lie in an interval."""
