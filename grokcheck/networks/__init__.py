"""Two-layer networks, trained or written down, and their waves."""
