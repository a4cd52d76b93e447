"""The forms in which programs commonly print a secret: encoded, escaped or quoted.

A quoted form lacks the quotes around it, since the secret may be only a part of the quoted word.
"""

import json
import re
import unicodedata
from binascii import b2a_base64
from collections.abc import Iterator

from roost.worker.output.command_parser import unescape_data

_SHORTEST_FRAGMENT = 8  # Shorter pieces of an encoding would turn up in innocent text.
_BASE64_LINE = 76
_LONGEST_QUOTED_TWICE = 4096  # There can be a hundred such forms, each longer than the secret.
_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"})
_NOT_URL_SAFE = re.compile(rb"[^A-Za-z0-9_.~-]")
_NEVER_QUOTED = re.compile(r"[A-Za-z0-9_.+/=:@%-]*")

_BASH_DOUBLE_QUOTED = str.maketrans({char: f"\\{char}" for char in '"$\\`'})
_BASH_UNQUOTED = str.maketrans({char: f"\\{char}" for char in " !\"$&'()*,;<>?[\\]^`{|}"})
_BASH_ANSI_C = str.maketrans(
    {char: f"\\{name}" for char, name in zip("\a\b\x1b\f\n\r\t\v\\'", "abEfnrtv\\'", strict=True)}
)
_UNPRINTABLE_CATEGORIES = ("Cc", "Cn", "Cs", "Zl", "Zp")  # as glibc's iswprint has it


def encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, out of JSON
        return text.encode(errors="replace")


def forms_of(secret: str) -> set[bytes]:
    """The forms of the whole secret, and of each of its lines."""
    # A script that prints a secret in a workflow command does not escape it first.
    in_command = unescape_data(secret)
    pieces = {secret, *_lines(secret), in_command}
    pieces.update(line for line in _lines(in_command) if len(line) >= _SHORTEST_FRAGMENT)
    return {form for piece in pieces if piece.strip() for form in _forms(piece) if form}


def _lines(text: str) -> Iterator[str]:
    return map(str.strip, re.split(r"[\r\n]", text))


def _forms(secret: str) -> Iterator[bytes]:
    plain = encode(secret)
    yield plain
    yield from _base64_forms(plain)
    in_url = _NOT_URL_SAFE.sub(lambda match: b"%%%02X" % match[0][0], plain)
    yield from (in_url, in_url.replace(b"%20", b"+"), in_url.replace(b"%2F", b"/"))
    quoted = set(_quoted_forms(secret))
    if len(secret) <= _LONGEST_QUOTED_TWICE:  # such as a trace of a command that is given JSON
        quoted |= {twice for once in quoted for twice in _quoted_forms(once)}
    for text in (
        *quoted,
        secret.translate(_XML),
        secret.replace("'", "''"),
        secret[1:-1] if len(secret) > _SHORTEST_FRAGMENT and secret[0] == secret[-1] == '"' else "",
        plain.decode(errors="replace"),  # as Roost reads a command, or GITHUB_OUTPUT
    ):
        yield encode(text)


def _base64_forms(plain: bytes) -> Iterator[bytes]:
    yield b2a_base64(plain, newline=False)
    fragments = []
    for skipped in range(3):  # What comes before a secret shifts it against the groups of three.
        rest = plain[skipped:]
        whole = b2a_base64(rest, newline=False)
        # What comes after it changes only the last group.
        stable = whole[: len(rest) * 8 // 6]
        fragments += [whole, stable, stable.translate(bytes.maketrans(b"+/", b"-_"))]
        if not skipped:
            fragments += [stable[i : i + _BASE64_LINE] for i in range(0, len(stable), _BASE64_LINE)]
    yield from (fragment for fragment in fragments if len(fragment) >= _SHORTEST_FRAGMENT)


def _quoted_forms(text: str) -> Iterator[str]:
    if _NEVER_QUOTED.fullmatch(text):
        return
    yield json.dumps(text)[1:-1]
    yield json.dumps(text, ensure_ascii=False)[1:-1]
    yield text.replace('"', '\\"')
    yield from _shell_forms(text)
    yield from _python_forms(text)


def _shell_forms(text: str) -> Iterator[str]:
    yield text.translate(_BASH_DOUBLE_QUOTED)  # export -p, declare -p
    yield text.replace("'", "'\\''")  # set, set -x, ${x@Q}
    unquoted = text.translate(_BASH_UNQUOTED)  # printf %q; older versions leave every ~ alone
    yield from (unquoted, unquoted.replace("=~", "=\\~").replace(":~", ":\\~"))
    # Each of those turns to $'...' if any character of the word is unprintable in the locale.
    ansi_c = text.translate(_BASH_ANSI_C)
    unusual = {char for char in set(ansi_c) if not " " <= char <= "~"}
    unprintable = {c for c in unusual if unicodedata.category(c) in _UNPRINTABLE_CATEGORIES}
    for in_octal in (unusual, unprintable):
        yield ansi_c.translate({ord(char): _octal(char) for char in in_octal})
    # dash puts a run of single quotes in double ones, and the run may go on beyond the secret.
    in_dash = re.sub("'+", "'\"\\g<0>\"'", text)
    yield in_dash[2 if text[0] == "'" else 0 : -2 if text[-1] == "'" else None]
    yield text.replace("'", "'\"'\"'")  # shlex.quote


def _octal(char: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in encode(char))


def _python_forms(text: str) -> Iterator[str]:
    """What `repr` makes of it: as text, as bytes, and as text that was read as ASCII."""
    word = f'"{text}'  # With a double quote in the word, Python escapes the single ones.
    data = encode(word)
    for shown in (
        repr(word),
        ascii(word),
        repr(data).removeprefix("b"),
        repr(data.decode("ascii", "surrogateescape")),
    ):
        yield shown[2:-1]
        if '"' not in text:
            yield shown[2:-1].replace("\\'", "'")
