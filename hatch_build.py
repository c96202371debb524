"""Builds a wheel with one top-level name, so that a user's own `tracer.py` or `lower.py` is safe.

The two inner packages become `accel._tracer` and `accel._lower`. Source must therefore name their
modules only in `from tracer.x import y`, `from tracer import x` or a string that starts
"tracer.x". An editable install uses the checkout as it is.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HOMES = {"accel": "accel", "tracer": "accel/_tracer", "lower": "accel/_lower"}
_MODULE_NAME = re.compile(
    r'(?<=from )(?=(?:tracer|lower)[\w.]* import )|(?<=")(?=(?:tracer|lower)\.\w)'
)


class NestPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        self._staging = tempfile.TemporaryDirectory()  # kept until the wheel is written
        for package, home in HOMES.items():
            folder = Path(self.root, package)
            for source in [*folder.rglob("*.py"), folder / "py.typed"]:
                copy = Path(self._staging.name, home, source.relative_to(folder))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(_MODULE_NAME.sub("accel._", source.read_text("utf-8")), "utf-8")
        build_data["force_include"][str(Path(self._staging.name, "accel"))] = "accel"
