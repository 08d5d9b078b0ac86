"""A page on which to learn what grokking is. `notebook` lays it out; the other modules work without a browser."""
