"""Training logs, in whatever form they were saved.

`sources` opens a file as a tree, `columns` lists every column in it, `names` says what each is called, `runs` matches
them up, and `series` puts each in order. `copies` finds a run that is given twice.
"""

from grokcheck.readers.logs.reading import log_files, read_log, read_logs
from grokcheck.readers.logs.series import Log, Series

__all__ = ["Log", "Series", "log_files", "read_log", "read_logs"]
