"""Runs the examples of a page of the manual, and checks what the page says that they print.

Blocks marked `python` run, and so do the `$ neurospec` lines of blocks marked `console`. A `toml` or `yaml` block whose
first line is a comment with a file's name is saved under that name. A `text` block that directly follows one that runs
is its output. Blocks marked `sh` do not run.
"""

import contextlib
import io
import re
import shlex
from pathlib import Path
from typing import Any

from typer.testing import CliRunner

from neurospec.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(Path(__file__).parent.rglob("*.md"))]
BLOCK = re.compile(
    r"^```(?P<language>python|console|toml|yaml)\n(?P<body>.*?)^```\n(?:\n*```text\n(?P<shown>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
NUMBER = r"[-+]?\d+(?:\.\d+|\.(?!\.))?(?:e[-+]?\d+)?"
ANY_TEXT = "..."


def run_page(page: Path) -> None:
    """Run a page's examples in the current folder."""
    namespace: dict[str, Any] = {"__name__": "example"}
    for language, body, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(body, str(page), "exec"), namespace)
            check_output(shown, printed.getvalue())
        elif language == "console":
            lines = re.findall(r"^\$ neurospec (.*)", body.replace("\\\n", " "), re.MULTILINE)
            check_output(shown, "".join(map(run_command, lines)))
        elif name := re.match(r"# (\S+\.(?:toml|yaml))\n", body):
            Path(name[1]).write_text(body, encoding="utf-8")


def run_command(line: str) -> str:
    result = CliRunner().invoke(app, shlex.split(line, comments=True), catch_exceptions=False)
    assert result.exit_code == 0, f"neurospec {line}\n{result.output}"
    return result.output


def check_output(shown: str, printed: str) -> None:
    """Each line that is shown must be printed, in that order. A page may leave lines out."""
    remaining = iter(printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        is_printed = line.strip() == ANY_TEXT or any(agrees(line, other) for other in remaining)
        assert is_printed, f"The page shows\n{line}\nbut the example prints\n{printed}"


def agrees(shown: str, printed: str) -> bool:
    """Whether two lines have the same words, and the same numbers to the digits shown, whatever their spacing."""
    pattern, numbers = "", []
    for word in re.findall(rf"\.\.\.|{NUMBER}|\S", shown):
        if word == ANY_TEXT:
            pattern += ".*?"
        elif re.fullmatch(NUMBER, word):
            # After any text, it must not match only the end of a longer number.
            pattern += r"\s*" + (r"(?<![\d.-])" if pattern.endswith("?") else "") + rf"((?>{NUMBER}))"
            numbers.append(word)
        else:
            pattern += rf"\s*{re.escape(word)}"
    found = re.fullmatch(pattern, printed.rstrip())
    return found is not None and all(map(_is_close, numbers, found.groups()))


def _is_close(shown: str, printed: str) -> bool:
    """A number with decimals may be off by one in the last, since rounding differs between processors."""
    digits, _, exponent = shown.partition("e")
    decimals = len(digits.partition(".")[2])
    last_digit = 10.0 ** (int(exponent or 0) - decimals)
    return abs(float(shown) - float(printed)) <= (1.001 if decimals or exponent else 0.5) * last_digit
