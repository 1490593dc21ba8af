"""Model text cut into statements, each a list of tokens that know their line."""

import re
from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

from mlmissing.errors import ModelError
from mlmissing.notes import remedy

RELATIONS = ("=~", "~~", "~", ":=")

_UNSUPPORTED = {
    "<~": "Composites ('<~') are not supported.",
    "~*~": "Scaling factors ('~*~') are not supported.",
    "|~": "Instruments ('|~') are not supported.",
    "|": "Thresholds ('|') are not supported: outcomes are treated as continuous.",
    "==": "Equality constraints with '==' are not supported. Give the parameters one label, as in "
    "'y ~ a*x1 + a*x2', or fix a value, as in 'y ~ 0.5*x'.",
    **dict.fromkeys(["<", ">", "<=", ">="], "Inequality constraints are not supported."),
    ":": "Interactions ('a:b') are not supported. Add the product to the data as a column.",
    "%": "Group weights ('%') are not supported.",
    "?": "Start values with '?' are not supported. Write 'start(0.5)*x'.",
    "=": "'=' is not an operator. Use '=~' for a factor, '~' for a regression or ':=' for a "
    "defined parameter.",
}
_BLOCKS = {
    "group": "'group:' blocks are not supported."
    + remedy("Write one model, with {group} and 'c(a, b)*x'."),
    "block": "'block:' is not supported.",
    "class": "Mixture models ('class:') are not supported.",
}
# What these characters become when a model is copied out of a typeset page.
_TYPESET = str.maketrans("∼˜−–∗“”‘’\ufeff", "~~--*\"\"'' ")
_TOKEN = re.compile(
    r"""
      (?P<skip>    [^\S\n]+ | [#!].* )
    | (?P<break>   [\n;] )
    | (?P<number>  (?: 0[xX][0-9a-fA-F]{1,16} | (?:\d+(?:\.\d*)? | \.\d+) (?:[eE][-+]?\d+)? )
                   L? (?![\w.]) )
    | (?P<name>    [\w.][\w.\u0300-\u036f]* )
    | (?P<quoted>  `[^`\n]+` )
    | (?P<text>    "[^"\n]+" | '[^'\n]+' )
    | (?P<symbol>  =[ ]*~ | ~\*~ | ~[ ]*~ | := | [<|]~ | [=<>]= | \*\* | . )
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    """`kind` is "number", "name", "text", "break", or the symbol itself."""

    kind: str
    text: str
    line: int

    @property
    def number(self) -> float:
        """The value of a number as R spells it: 0.5, .5, 5e-1, 2L or 0x10."""
        digits = self.text.removesuffix("L")
        return float.fromhex(digits) if "x" in digits.lower() else float(digits)


class Quoted(str):
    """A name in quotes or backticks, which cannot be a keyword or a mistyped number."""


def syntax_error(line: int, problem: str) -> ModelError:
    return ModelError(f"Line {line} of the model: " + problem)


def statements(model: str) -> list[list[Token]]:
    """Split at ';' and at each line's end, unless an operator joins the two lines."""
    found: list[list[Token]] = []
    ended = True
    for token in _tokens(model):
        if token.kind == "break":
            ended = ended or token.text == ";" or not _wants_more(found[-1][-1])
            continue
        if ended and not (found and token.kind in {*RELATIONS, *"+-*/^,)"}):
            found.append([])
        found[-1].append(token)
        ended = False
    for statement in filterfalse(starts_level, found):
        _refuse_unsupported(statement)
    return found


def starts_level(statement: list[Token]) -> bool:
    """Whether this is a heading such as 'level: 1'."""
    return [token.text.lower() for token in statement[:2]] == ["level", ":"]


def _wants_more(token: Token) -> bool:
    return token.kind not in ("number", "name", "text", ")")


def _tokens(model: str) -> Iterator[Token]:
    line = 1
    model = "\n".join(model.splitlines())
    for match in _TOKEN.finditer(model.translate(_TYPESET)):
        kind, text = str(match.lastgroup), match.group()
        if kind == "quoted":  # a column's name stays exactly as typed
            yield Token("name", Quoted(model[match.start() + 1 : match.end() - 1]), line)
        elif kind == "text":
            yield Token(kind, Quoted(text[1:-1]), line)
        elif kind == "symbol":
            yield Token(text.replace(" ", "").replace("**", "^"), text, line)
        elif kind != "skip":
            yield Token(kind, text, line)
        line += text == "\n"


def _refuse_unsupported(statement: list[Token]) -> None:
    first = statement[0]
    if len(statement) > 1 and statement[1].kind == ":" and first.text.lower() in _BLOCKS:
        raise syntax_error(first.line, _BLOCKS[first.text.lower()])
    for token in statement:
        if token.kind in _UNSUPPORTED:
            raise syntax_error(token.line, _UNSUPPORTED[token.kind])
