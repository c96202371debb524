"""What `explain` returns."""

from __future__ import annotations

from collections.abc import Sequence

from accel.explain import text
from accel.explain.plan import COMMENTS, FORMS, Plan
from accel.explain.report import Report
from lower.c.errors import NoCForm
from lower.errors import NoCudaLowering
from lower.locks import COMPILER


class Explanation:
    """Print it for a report that fits a screen. `reason` is None if the whole call is compiled."""

    def __init__(
        self, report: Report, plans: Sequence[Plan] = (), reason: str | None = None
    ) -> None:
        self.reason = reason
        self._report = report
        self._plans = plans

    def full(self) -> str:
        """The report at whatever length it takes."""
        return text.full(self._report)

    def code(self, form: str = "ir") -> str:
        """The program as "ir" (as traced), "loops" (as scheduled), "llvm" or "asm" (for the CPU),
        "c", "cuda" (numba.cuda source) or "ptx" (for sm_90). The last two need no GPU.

        For a function that is split, it is the code of each region that has been compiled.
        "c" is self-contained, so it raises ValueError if the call needs NumPy while it runs.
        """
        if form not in FORMS:
            raise ValueError(f"form must be one of {', '.join(map(repr, FORMS))}, not {form!r}")
        if form == "c":
            if self._report.is_split or not self._plans:
                raise NoCForm(f"only a function that compiles whole has a C form: {self.reason}")
            with COMPILER:
                return self._plans[0].c()
        comment = COMMENTS.get(form, "# ")

        def listing(plan: Plan) -> str:
            title = " ".join(plan.title.splitlines())  # a name must not end the comment
            try:
                return f"{comment}{title}\n{FORMS[form](plan)}"
            except NoCudaLowering as error:
                return f"{comment}{title} cannot run on the GPU: {error}"

        with COMPILER:
            listings = [listing(plan) for plan in self._plans]
        return "\n\n".join(listings) or f"{comment}Nothing is compiled: {self.reason}"

    def __repr__(self) -> str:
        return text.screenful(self._report)

    def _repr_html_(self) -> str:
        from accel.explain.page import page

        return page(self._report)
