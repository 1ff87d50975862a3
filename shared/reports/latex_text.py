"""Writes any text as LaTeX that pdflatex compiles with no package."""

import re
import unicodedata

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SYMBOLS = {
    "GREEK SMALL LETTER FINAL SIGMA": r"\varsigma",
    "GREEK SMALL LETTER OMICRON": "o",
    "INFINITY": r"\infty",
    "PLUS-MINUS SIGN": r"\pm",
    "MULTIPLICATION SIGN": r"\times",
    "MINUS SIGN": "-",
    "MIDDLE DOT": r"\cdot",
    "DEGREE SIGN": r"^\circ",
    "LESS-THAN OR EQUAL TO": r"\leq",
    "GREATER-THAN OR EQUAL TO": r"\geq",
    "NOT EQUAL TO": r"\neq",
    "ALMOST EQUAL TO": r"\approx",
    "RIGHTWARDS ARROW": r"\rightarrow",
    "LEFTWARDS ARROW": r"\leftarrow",
    "NABLA": r"\nabla",
}
_LIKE_LATIN = {
    "ALPHA": "A", "BETA": "B", "EPSILON": "E", "ZETA": "Z", "ETA": "H", "IOTA": "I", "KAPPA": "K",
    "MU": "M", "NU": "N", "OMICRON": "O", "RHO": "P", "TAU": "T", "CHI": "X",
}  # fmt: skip
_ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u",
    "\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d",
    "\u0327": "c",
}  # fmt: skip


def _greek(case: str, name: str) -> str:
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_WRITTEN = {character: f"\\{character}" for character in "&%$#_{}"}
_WRITTEN |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_WRITTEN |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_WRITTEN |= {"[": "{[}", "]": "{]}", "*": "{*}"}  # After a row's end, these would be its options.
_WRITTEN |= {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}"}
_WRITTEN |= {"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "\u0131": r"\i{}"}
_WRITTEN |= {"\u2013": "--", "\u2014": "---", "\u2018": "`", "\u2019": "'", "“": "``", "”": "''"}
_WRITTEN |= {_greek("SMALL", name): f"$\\{name}$" for name in _GREEK.split()}
_WRITTEN |= {_greek("CAPITAL", name): f"$\\{name}$" for name in _GREEK_CAPITALS.split()}
_WRITTEN |= {_greek("CAPITAL", name): letter for name, letter in _LIKE_LATIN.items()}
_WRITTEN |= {unicodedata.lookup(name): f"${symbol}$" for name, symbol in _SYMBOLS.items()}


def latex_text(text: str) -> str:
    """A character that LaTeX's standard fonts lack is written as its code, such as U+4E2D."""
    composed = unicodedata.normalize("NFC", text)
    return re.sub(r"[^A-Za-z0-9 ]", lambda found: _character(found[0]), composed)


def _character(character: str) -> str:
    if character in _WRITTEN or character.isascii():
        return _WRITTEN.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if accents and all(accent in _ACCENTS for accent in accents):
        written = _character(letter)
        for accent in accents:
            written = f"\\{_ACCENTS[accent]}{{{written}}}"
        return written
    plain = unicodedata.normalize("NFKC", character)
    if plain == character:
        return rf"\texttt{{U+{ord(character):04X}}}"
    if unicodedata.decomposition(character).startswith("<super>"):
        return rf"\textsuperscript{{{latex_text(plain)}}}"
    if unicodedata.decomposition(character).startswith("<sub>"):
        return rf"\textsubscript{{{latex_text(plain)}}}"
    return latex_text(plain)
