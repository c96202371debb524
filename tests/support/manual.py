"""The manual's snippets, as one script for each page.

A page's ```python blocks run in order. An ```output block says what the one before it prints, and
in it `...` stands for any text.
"""

import doctest
import pathlib
import re
import textwrap

ROOT = pathlib.Path(__file__).parents[2]
_FENCE = re.compile(r"^( *)```(python|output)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_SEPARATOR = "--- end of snippet ---"


class Page:
    def __init__(self, path):
        self.name = str(path.relative_to(ROOT))
        self.snippets, self.outputs = [], {}
        for _, kind, text in _FENCE.findall(path.read_text()):
            if kind == "python":
                self.snippets.append(textwrap.dedent(text))
            else:
                self.outputs[len(self.snippets) - 1] = textwrap.dedent(text)

    @property
    def needs_cuda_environment(self):
        return bool(re.search(r'import torch|device="cuda"|code\("ptx"\)', "".join(self.snippets)))

    def write_script(self, folder):
        mark = f'__name__ == "__main__" and print("{_SEPARATOR}")\n'
        path = folder / "page.py"
        path.write_text("".join(snippet + mark for snippet in self.snippets))
        return path

    def check(self, stdout):
        printed = stdout.split(_SEPARATOR + "\n")
        assert len(printed) == len(self.snippets) + 1, "the page did not run to its end"
        for k, shown in self.outputs.items():
            matches = doctest.OutputChecker().check_output(shown, printed[k], doctest.ELLIPSIS)
            assert matches, f"{self.name} shows\n{shown}\nbut its snippet prints\n{printed[k]}"


PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in map(Page, PATHS) if page.snippets]
