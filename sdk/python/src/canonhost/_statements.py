"""Finds the statements in a handler's SQL that control its transaction."""

import re
from collections.abc import Iterator
from enum import Enum, auto

MAY_CONTROL = re.compile(r"abort|commit|end|prepare|release|rollback|savepoint", re.IGNORECASE)
TOKEN = re.compile(
    r"""--[^\r\n]* | /\*
      | [eE]'(?:[^'\\]+|\\.|'')*+'? | '[^']*'? | "(?:[^"]+|"")*+"?
      | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)
      | [^\W\d][\w$]* | \S""",
    re.VERBOSE | re.DOTALL,
)
COMMENT_EDGE = re.compile(r"/\*|\*/")
# `rollback transaction to savepoint NAME` is the longest statement of interest.
MAX_WORDS = 5


class Control(Enum):
    END = auto()
    SAVEPOINT = auto()
    RELEASE = auto()
    ROLLBACK_TO = auto()


def control(sql: str) -> tuple[Control, str] | None:
    """Gives `END` if any statement would end the transaction, or what a lone statement does to a named savepoint."""
    if not MAY_CONTROL.search(sql):
        return None
    found = [classify(words) for words in statements(sql)]
    if (Control.END, "") in found:
        return Control.END, ""
    return found[0] if len(found) == 1 else None


def classify(words: list[str]) -> tuple[Control, str] | None:
    match words:
        case ["savepoint", name]:
            return Control.SAVEPOINT, name.strip('"')
        case ["release", *_, name]:
            return Control.RELEASE, name.strip('"')
        case ["rollback", *between, name] if "to" in between:
            return Control.ROLLBACK_TO, name.strip('"')
        case ["commit" | "end" | "rollback" | "abort", *_] | ["prepare", "transaction", *_]:
            return Control.END, ""
        case _:
            return None


def statements(sql: str) -> Iterator[list[str]]:
    """The first words of each statement. Those that are not quoted are in lower case."""
    words: list[str] = []
    position, last_semicolon = 0, sql.rfind(";")
    while token := TOKEN.search(sql, position):
        text, position = token[0], token.end()
        if text == "/*":
            position = end_of_comment(sql, position)
        elif text == ";":
            if words:
                yield words
            words = []
        elif len(words) == MAX_WORDS:
            if position > last_semicolon:
                break
        elif not text.startswith("--"):
            words.append(text if text.startswith('"') else text.lower())
    if words:
        yield words


def end_of_comment(sql: str, position: int) -> int:
    depth = 1
    for edge in COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(sql)
