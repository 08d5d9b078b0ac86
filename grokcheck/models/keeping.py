"""Puts back the seeds and torch settings that a user's code changes, without importing torch for code that does not."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np


@contextlib.contextmanager
def kept_state() -> Iterator[None]:
    """What the code sets holds within the block."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002

        def keep_torch() -> None:
            from grokcheck.support.precision import kept_settings

            undo.enter_context(kept_settings())

        if "torch" in sys.modules:
            keep_torch()
        else:
            watcher = _AfterTorch(keep_torch)
            sys.meta_path.insert(0, watcher)
            undo.callback(sys.meta_path.remove, watcher)
        yield


class _AfterTorch:
    """Calls a function as soon as torch is imported, before the next line of the code that imports it."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                execute(module)
                if self in sys.meta_path:
                    self._then()

            vars(spec.loader)["exec_module"] = execute_and_tell
        return spec
