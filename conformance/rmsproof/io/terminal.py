"""Text on a terminal: inert, within its width, and in characters that it has."""

import codecs
import io
import os
import shutil
import sys
import textwrap
import unicodedata

WIDTH = 100  # at most, and in a pipe

_ASCII = {"ε": "eps", "η": "lr", "√": "sqrt ", "²": "^2", "−": "-", "·": "*", "×": "x", "…": "..."}
_ASCII |= {
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "±": "+-",
    "→": "->",
    "←": "<-",
    "∞": "inf",
    "λ": "lambda",
    "′": "'",
}


def printable(text: str) -> str:
    """Spell out control characters, so that a target's words cannot pass for ours."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def wrapped(text: str, width: int, lead: str = "", limit: int = 8) -> str:
    """A paragraph of at most `limit` lines that hangs from `lead`. No word or number is split."""
    return textwrap.fill(
        printable(" ".join(text[: limit * WIDTH * 2].split())),
        max(width, len(lead) + 10),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=limit * WIDTH // min(width, WIDTH),
    )


def columns() -> int:
    return min(shutil.get_terminal_size((WIDTH, 0)).columns, WIDTH)


def coloured() -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return sys.stdout.isatty() and not plain


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    c = error.object[error.start]
    name, plain = unicodedata.name(c, ""), unicodedata.normalize("NFKC", c).replace("−", "-")
    if c in _ASCII:
        spelt = _ASCII[c]
    elif name.startswith("GREEK SMALL LETTER "):
        spelt = name.rpartition(" ")[2].lower()
    else:
        spelt = plain if plain.isascii() else ascii(c)[1:-1]
    return spelt, error.start + 1


def spell_missing_characters() -> None:
    """Have the standard streams write "eps" where their encoding has no ε, and so on."""
    codecs.register_error("rmsproof-spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="rmsproof-spell")
