"""Splitting a block of equations into statements, each with the name that it defines."""

import re
import unicodedata
from dataclasses import dataclass

MAX_STATEMENTS = 200
MAX_CHARACTERS = 2000

_NAME = r"[^\W\d]\w*"
_LEFT = re.compile(
    rf"(?:(?:(?P<factor>[^=]+?)\s*\*\s*)?d\s*(?P<state>{_NAME})\s*/\s*dt"
    rf"|(?P<name>{_NAME})\s*(?:\(\s*(?P<arguments>{_NAME}(?:\s*,\s*{_NAME})*)\s*\))?)\s*=(?!=)"
)
_CHANNEL_NAME = re.compile(rf"""\[[^\[\]]*\]|[(,]\s*{_NAME}\s*=(?!=)""")  # in v["on"], and in stack(on=v)


class TextError(Exception):
    """A fault at a place in some text. Whoever knows the file turns it into a SpecError."""

    def __init__(self, message: str, text: str, column: int = 0, width: int = 1) -> None:
        super().__init__(message)
        self.message, self.text, self.column, self.width = message, text, column, width


@dataclass(frozen=True)
class Statement:
    """`name = ...`, `name(arguments) = ...` or `factor * dname/dt = ...`."""

    text: str
    name: str
    is_state: bool
    arguments: tuple[str, ...]
    factor_end: int
    right_start: int

    @property
    def mentions(self) -> set[str]:
        code = without_comments(self.text)
        formulas = f"{code[: self.factor_end]} {code[self.right_start :]}"
        return names_in(_CHANNEL_NAME.sub(" ", formulas)) - set(self.arguments)


def names_in(text: str) -> set[str]:
    return set(re.findall(rf"(?<![\w.]){_NAME}", text))


def without_comments(text: str) -> str:
    """The text on one line, with every character at its old column."""
    return re.sub(r"#.*|\s", lambda blank: " " * len(blank[0]), text)


def split_statements(block: str) -> list[Statement]:
    """A line goes on while a bracket is open, or across an operator at either side of the break."""
    texts: list[str] = []
    for line in block.splitlines():
        if not (code := without_comments(line).strip()):
            continue
        before = without_comments(texts[-1]).rstrip() if texts else ""
        unfinished = before.count("(") > before.count(")") or before.endswith(tuple("+-*/@="))
        is_new = _LEFT.match(code[:MAX_CHARACTERS]) and not (unfinished and before.endswith((",", "stack(")))
        if texts and (code[0] in "+-*/@" or unfinished) and not is_new:
            texts[-1] += "\n" + line.rstrip()
        else:
            texts.append(line.strip())
        if len(texts[-1]) > MAX_CHARACTERS:
            raise TextError(f"An equation may have {MAX_CHARACTERS} characters. Name some of its parts.", texts[-1])
        if len(texts) > MAX_STATEMENTS:
            raise TextError(f"A node may have {MAX_STATEMENTS} equations. Split it.", texts[-1])
    statements: dict[str, Statement] = {}
    for statement in map(_statement, texts):
        if statement.name in statements:
            raise TextError(f"{statement.name!r} is defined twice.", statement.text, 0, statement.right_start - 1)
        statements[statement.name] = statement
    return list(statements.values())


def _outside_brackets(code: str) -> str:
    """With each bracketed part overwritten, as if it were a name."""
    while (plainer := re.sub(r"\([^()]*\)", lambda part: "_" * len(part[0]), code)) != code:
        code = plainer
    return code


def _statement(text: str) -> Statement:
    left = _LEFT.match(without_comments(text))
    if left is None:
        raise TextError("Expected 'name = ...', 'f(x) = ...' or 'dx/dt = ...'.", text, 0, len(text.partition("=")[0]))
    arguments = tuple(re.findall(_NAME, left["arguments"] or ""))
    if len(set(arguments)) < len(arguments):
        raise TextError("A function's arguments need different names.", text, left.start("arguments"))
    if not unicodedata.is_normalized("NFC", text):
        raise TextError("Write accented letters as single characters.", text)
    if sign := re.search(r"[\w)](?<![\d.][eE])\s*([-+])", _outside_brackets(left["factor"] or "")):
        raise TextError("Only a time constant goes before dx/dt. Move other terms to the right.", text, sign.start(1))
    if extra := re.compile(r"(?<![=<>!])=(?!=)").search(_outside_brackets(without_comments(text)), left.end()):
        raise TextError("Write one equation a line. In YAML, open the block with |, not >.", text, extra.start())
    name = left["state"] or left["name"]
    return Statement(text, name, bool(left["state"]), arguments, max(left.end("factor"), 0), left.end())
