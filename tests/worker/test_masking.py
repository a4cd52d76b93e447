"""Masks cover what real shells and Python print of a secret, however many masks there are."""

import os
import random
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.substrings import SubstringSet
from roost.worker.output.masking import Masker

SPECIAL = [
    *"''\"\"\\\\$` !#%&()*,:;<=>?@[]^{|}~\n\n\r\t\a\b\v\f\x1b\x01\x1f\x7f",
    *"é中😀\x85\xa0\xad\u0301\u0378\u200b\u2028\ue000\udcff\udcc3",
    "=~",
    ":~",
    "%25",
    "%0A",
]
# Each prints the variable V.
SHELL_PRINTERS = {
    "bash": [
        "export -p",
        "declare -p V",
        'a=("$V"); declare -p a',
        "set",
        'printf %q "$V"',
        'echo "${V@Q}" "${V@A}"',
        'set -x; : "$V"; W=$V; export W="$V"; [[ $V ]]; set +x',
        'set -x; : "${V@Q}" "$(printf %q "$V")" "$(declare -p V)"; set +x',
    ],
    "dash": ["export -p", "set", 'set -x; : "$V"; W=$V; set +x'],
}
PYTHON_PRINTER = """
import json, os, shlex, sys
for word in sys.argv[1:]:
    shown = [repr(word), ascii(word), repr(os.fsencode(word)), shlex.quote(word)]
    shown += [repr([shlex.quote(word)]), repr(repr(word))]
    if sys.getfilesystemencoding() == "utf-8":
        shown.append(repr(json.dumps(word)))
    sys.stdout.buffer.write(os.fsencode(" ".join(shown)) + b"\\0")
"""


def secrets_in_words():
    """Secrets, each with a word that holds it. Only a secret has ZZ in it."""
    chance = random.Random(0)

    def special(most):
        return "".join(chance.choices(SPECIAL, k=chance.randint(0, most)))

    for _ in range(int(os.environ.get("ROOST_TEST_SECRETS", "250"))):
        secret = special(2) + "".join(f"ZZ{special(3)}" for _ in range(chance.randint(1, 3)))
        yield secret, chance.choice(["", special(2)]) + secret + chance.choice(["", special(2)])


CASES = list(secrets_in_words())


def printed_by(argv, **env):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    words = [word for _, word in CASES]
    done = subprocess.run([*argv, *words], env=env, cwd="/", check=True, **streams)
    return done.stdout.split(b"\0")[:-1]


def assert_masked(outputs):
    for (secret, word), output in zip(CASES, outputs, strict=True):
        assert b"ZZ" in output
        masked = Masker([secret]).mask(output)
        leaks = [line for line in masked.splitlines() if b"ZZ" in line]
        assert not leaks, (secret, word)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("shell", SHELL_PRINTERS)
def test_what_a_shell_prints_of_a_secret_is_masked(shell, locale):
    if not (program := shutil.which(shell)):
        pytest.skip(f"needs {shell}")
    printers = "; ".join(SHELL_PRINTERS[shell])
    script = f"for V; do (set --; export V; {printers}); printf '\\0'; done"
    assert_masked(printed_by([program, "-c", script, shell], LC_ALL=locale))


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_what_python_prints_of_a_secret_is_masked(locale):
    argv = [sys.executable, "-c", PYTHON_PRINTER]
    assert_masked(printed_by(argv, LC_ALL=locale, PYTHONUTF8="0"))


@pytest.mark.parametrize("source", ["secret", "add-mask"])
def test_a_quoted_secret_reaches_no_log_summary_annotation_or_output(project, source):
    secret = "Tr0ub4dor$it's é\\%25\"horse"
    project.write("pw", secret.encode().hex())
    add_mask = 'set -x; echo "::add-mask::$PW"; set +x' if source == "add-mask" else ":"
    project.steps(
        f"""
        - uses: actions/checkout@v4
        - id: s
          run: |
            export PW=$(printf "$(sed 's/../\\\\x&/g' pw)"); {add_mask}
            show() {{ export -p | grep PW=; printf '%q\\n' "$PW"; echo "${{PW@Q}}" "$PW"; }}
            show; LC_ALL=C show; show >> "$GITHUB_STEP_SUMMARY"
            show | sed 's/^/::warning::/'
            printf 'o=%q\\n' "$PW" >> "$GITHUB_OUTPUT"
        """,
        job="outputs: {o: '${{ steps.s.outputs.o }}'}",
    )
    given = ["-s", "PW"] if source == "secret" else []
    output = project.roost("run", *given, PW=secret).output
    assert 'declare -x PW="***"' in output and project.stored_files_with('"o" is dropped')
    assert "Tr0ub4dor" not in output and "horse" not in output
    assert project.stored_files_with("Tr0ub4dor") == []


@given(
    strings=st.sets(st.text("ab", min_size=1, max_size=20).map(str.encode), max_size=30),
    order=st.randoms(),
)
def test_many_strings_are_found_wherever_each_alone_is(strings, order):
    # These make each index large enough to search by words.
    unused = [b"%*c" % (length, byte) for length in (1, 3, 7, 15) for byte in range(120, 256)]
    pieces = [*strings, b"-", b"a"]
    text = b"".join(order.choices(pieces, k=12))
    expected = [
        (start, start + len(string))
        for string in strings
        for start in range(len(text))
        if text.startswith(string, start)
    ]
    assert sorted(SubstringSet(strings).occurrences(text)) == sorted(expected)
    assert sorted(SubstringSet([*unused, *strings]).occurrences(text)) == sorted(expected)


def test_an_escaped_newline_in_a_secret_does_not_make_masks_of_its_short_ends():
    masker = Masker(["e%0A9fK2mQ7xLp%0D1"])
    assert masker.mask_text("1 test passed") == "1 test passed"
    assert masker.mask_text("##[warning]e\n9fK2mQ7xLp\r1 9fK2mQ7xLp") == "##[warning]*** ***"
    masker.add("e\n9fK2mQ7xLp\r1")
    assert masker.mask_text("1 of 2") == "*** of 2"


def test_a_name_is_revealed_by_a_secret_that_was_added_later():
    name = Masker(["one", "one-two"]).disguise("k-one-two-one")
    masker = Masker(["one"])
    assert "one" not in name and masker.reveal(name).endswith(")-one")
    masker.add("one-two")
    assert masker.reveal(name) == "k-one-two-one"
