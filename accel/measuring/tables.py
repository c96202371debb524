"""Tables and progress, for terminals and notebooks. Only this module imports rich."""

from __future__ import annotations

import contextlib
import html
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple


class Table(NamedTuple):
    title: str
    header: Sequence[str]  # may be empty
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()  # the columns that are aligned on the right

    def show(self, file: IO[str]) -> None:
        """In colour and folded to fit on a terminal. Elsewhere, plain and with whole lines."""
        from rich import box, console, table, text

        grid = table.Table(
            box=box.SIMPLE_HEAD,
            show_header=bool(self.header),
            show_edge=False,
            padding=(0, 0, 0, 1),
        )
        for k, name in enumerate(self.header or [""] * len(self.rows[0])):
            if k in self.numbers:
                grid.add_column(text.Text(name), justify="right", no_wrap=True)
            else:
                grid.add_column(text.Text(name), overflow="fold")
        for row in self.rows:
            grid.add_row(*map(text.Text, row))  # as Text, so that `x[i]` is not taken for markup
        on_terminal = file.isatty()
        screen = console.Console(
            file=file,
            width=None if on_terminal else 10_000,
            force_terminal=on_terminal,
            force_jupyter=False,
        )
        with screen.capture() as captured:
            screen.print(text.Text(self.title, "bold"), grid)
        print(*map(str.rstrip, captured.get().splitlines()), sep="\n", file=file)

    def text(self) -> str:
        self.show(buffer := io.StringIO())
        return buffer.getvalue().rstrip()

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ("right" if k in self.numbers else "left" for k in range(len(cells)))
            parts = (
                f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        return (
            f"<table><caption>{html.escape(self.title)}</caption>"
            f"<thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        )


@contextlib.contextmanager
def progress(title: str, steps: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call as each step begins. It shows a passing bar, on a terminal only."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda step: None
        return
    from rich import console, progress

    with progress.Progress(
        progress.BarColumn(20),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True, force_jupyter=False),
        transient=True,
        auto_refresh=False,  # its thread would disturb what is being timed
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(title, total=steps, completed=-1)
        yield lambda step: bar.update(task, description=f"{title}: {step}", advance=1, refresh=True)
