"""What a report records of how it was made."""

import platform
import sys

import numpy as np

from grokcheck.support import files
from grokcheck.version import __version__


def provenance(**details: object) -> dict[str, object]:
    """No time and no host name, so that the same input gives the same report."""
    versions = {"grokcheck": __version__, "python": platform.python_version(), "numpy": np.__version__}
    if "torch" in sys.modules:
        versions["torch"] = str(sys.modules["torch"].__version__)
    return {**details, "versions": versions}


def hashes(*sources: object) -> dict[str, object]:
    found = {files.name_of(source): files.sha256(source) for source in sources if files.is_path(source)}
    return {"sha256": found} if found else {}
