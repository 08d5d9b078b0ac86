"""The functions that users call. Each reads its input, runs one family of checks, and reports."""
