"""Fake secrets, made up as the tests run so that none sits in the repository."""

import random
import string

_random = random.Random(1)


def _noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def token():
    return "ghp" + "_" + _noise(36)


def email():
    return f"{_noise(12, string.ascii_lowercase)}@{_noise(8, string.ascii_lowercase)}.org"


def secret():
    kinds = [
        token,
        lambda: "AKIA" + _noise(16, string.ascii_uppercase + "234567"),
        lambda: "sk" + "_live_" + _noise(32),
        lambda: "glpat" + "-" + _noise(20),
    ]
    return _random.choice(kinds)()


def haystack(size, count):
    """(About `size` bytes of text that JSON has to escape, the `count` secrets in it.)"""
    line = 'A "quoted" line,\twith a \\ and a café, from 2026-01-02T03:04:05Z.\n'
    filler = line * (size // count // len(line))
    secrets = [secret() for _ in range(count)]
    return "".join(f"{filler}{each}\n" for each in secrets), secrets


def masked(text, secrets):
    """What `style: full` makes of it. The secrets are in the order of the text."""
    parts, start = [], 0
    for each in secrets:
        at = text.index(each, start)
        parts += [text[start:at], "*" * len(each)]
        start = at + len(each)
    return "".join([*parts, text[start:]])
