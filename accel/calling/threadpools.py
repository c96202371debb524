"""Lets threadpoolctl see and limit the pool, whichever of the two is imported first."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from accel import config

_NAME = "threadpoolctl"


def announce() -> None:
    """Importing threadpoolctl would double the cost of `import accel`, so wait until others do."""
    if module := sys.modules.get(_NAME):
        _register(module)
    else:
        sys.meta_path.insert(0, _ImportWatcher())


class _ImportWatcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in finders if hasattr(f, "find_spec"))
        if spec := next(filter(None, specs), None):
            loader: Any = _RegisteringLoader(spec.loader)
            spec.loader = loader
        return spec


class _RegisteringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "accel"
        # It finds pools by their shared library. Ours has none, so NumPy's core stands in.
        filename_prefixes = ("_multiarray_umath",)

        def get_num_threads(self) -> int:
            return config.num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # A limit ends by setting the count that it found, which must not pin the default.
            config.set_num_threads(None)
            if 0 < num_threads != config.num_threads():
                config.set_num_threads(num_threads)

        def get_version(self) -> str | None:
            return config.version_of("accel-kernel")

    threadpoolctl.register(Controller)
