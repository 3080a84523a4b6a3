"""Find email addresses in text, in any letter case, and give each an id that hides it."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, pairwise

ERASED = "[erased]"
# `ann@a.example` is not in `joann@a.example`, `d'ann@a.example` or `ann@a.example.org`.
START, END = r"(?<![\w.+-])(?<!\w')", r"(?![\w-]|\.\w)"
STARTS, ENDS = re.compile(START), re.compile(END)
# WordPress gives everyone whom it anonymises the one address `deleted@site.invalid`.
DELIVERABLE = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+(?<!\.invalid)")
ONLY_AN_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.\w[\w-]*)*")  # no other can start or end in it
AT_SIGNS = [re.compile(re.escape(sign)) for sign in (b"@", rb"\u0040", b"%40")]
FARTHEST = 100  # how many characters before or after its @ an address may reach


def folded(text: str) -> str:
    """Normalise an address's case for comparison.

    `lower` alone is not enough: it turns İ into an i with a second dot, and Σ into one of two
    letters.
    """
    return text.strip().lower().replace("i\u0307", "i").replace("ς", "σ")  # noqa: RUF001


def is_address(text: str) -> bool:
    """Tell an address from what people type in its place, such as `none`."""
    return bool(re.fullmatch(r"[^@\s]+@[^@\s]+", text))


def address_id(secret: str, text: str) -> str | None:
    """Return an id that is the same for one address, and reveals nothing without the secret."""
    address = folded(text)
    if not (secret and DELIVERABLE.fullmatch(address)):
        return None
    digest = hashlib.blake2b(address.encode(errors="replace"), key=secret.encode(), digest_size=10)
    return f"email-{digest.hexdigest()}"


class Addresses:
    """This class finds some known addresses in text, also where a URL has `%40` for the @.

    The addresses must already be `folded`.
    """

    def __init__(self, emails: Collection[str]) -> None:
        self.variants = {*emails, *(email.replace("@", "%40") for email in emails)}
        any_of = "|".join(map(re.escape, self.variants)).replace("i", "i\u0307?") or "(?!)"
        self._pattern = re.compile(f"{START}(?:{any_of}){END}", re.IGNORECASE)

    def redact(self, text: str) -> str:
        """Replace each of the addresses in the text with `[erased]`."""
        if "@" not in text and "%40" not in text:
            return text
        # IGNORECASE equates more letters than `folded` does, so each match is checked again.
        return self._pattern.sub(
            lambda found: ERASED if folded(found[0]) in self.variants else found[0], text
        )


def possible_in(text: str) -> Iterator[str]:
    """Yield every part of the text that `Addresses` could match.

    Erased addresses are stored only as hashes, so they cannot be searched for. Instead, each of
    these candidates is hashed and looked up.
    """
    yield (text := folded(text))
    if ONLY_AN_ADDRESS.fullmatch(text):
        return
    for word in text.replace("%40", "@").split():
        for before, after in pairwise(word.split("@")):
            before, after = before[-FARTHEST:], after[:FARTHEST]
            names = [before[start.start() :] for start in STARTS.finditer(before)]
            domains = [after[: end.start()] for end in ENDS.finditer(after)]
            yield from (f"{name}@{domain}" for name in names for domain in domains)


def texts_with_an_at(document: bytes) -> Iterator[str]:
    """Yield the strings of a JSON document that hold an @, without decoding all of it."""
    for at in chain.from_iterable(sign.finditer(document) for sign in AT_SIGNS):
        literal = document[document.rfind(b'"', 0, at.start()) + 1 : document.find(b'"', at.end())]
        text = literal.decode(errors="replace").rstrip("\\")
        if "\\" in text:
            with suppress(ValueError):
                text = json.loads(f'"{text}"', strict=False)
        yield text
