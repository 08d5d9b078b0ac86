"""Training logs, in whatever form they were saved.

`sources` opens a file as a tree, `walking` finds every table in it, and `columns` cuts those by run and split. `names`
says what each column is called, `runs` matches them up, `steps` and `series` put each in order, and `assembling` makes
the logs. `copies` finds a run that is given twice, and `groups` the runs that can be compared.
"""

from grokcheck.readers.logs.reading import log_files, read_log, read_logs
from grokcheck.readers.logs.series import Log, Series

__all__ = ["Log", "Series", "log_files", "read_log", "read_logs"]
