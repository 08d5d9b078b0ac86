"""Exact inference on shares, and on times that are known only to lie in an interval."""
