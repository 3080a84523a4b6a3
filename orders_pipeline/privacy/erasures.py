"""The lake's record of erasures. It knows a person only by keyed hashes, and their orders by id.

ledger/erasures/key          made once, at random
ledger/erasures/ID.json      one per erasure
"""

import hashlib
import secrets
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import Lake, ledger
from orders_pipeline.privacy.addresses import Addresses, folded

FOLDER = "ledger/erasures"
KEY = f"{FOLDER}/key"


class Erasure(msgspec.Struct):
    id: str
    erased_at: datetime
    erased_by: str
    reason: str
    marks: set[str]
    order_ids: set[str]

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.id}.json"


@dataclass
class Person:
    emails: set[str] = field(default_factory=set)  # folded
    customer_ids: set[str] = field(default_factory=set)
    order_ids: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, email: str | None, customer_id: str | None, order_id: str | None) -> "Person":
        given = (folded(email or ""), customer_id, order_id)
        return cls(*({value} if value else set() for value in given))

    @property
    def addresses(self) -> Addresses:
        return Addresses(self.emails)


@dataclass(frozen=True)
class Marker:
    key: bytes

    def email(self, email: str) -> str:
        return self._mark(f"email {folded(email)}")

    def customer(self, customer_id: str) -> str:
        return self._mark(f"customer {customer_id}")

    def person(self, person: Person) -> set[str]:
        return {*map(self.email, person.emails), *map(self.customer, person.customer_ids)}

    def _mark(self, text: str) -> str:
        return hashlib.blake2b(
            text.encode(errors="replace"), key=self.key, digest_size=16
        ).hexdigest()


def read(lake: Lake) -> tuple[Marker, list[Erasure]]:
    """Until there is an erasure, the marker's key is a fresh one that is not stored."""
    keys = lake.keys(FOLDER)
    found = ledger.read_each(lake, [key for key in keys if key.endswith(".json")], Erasure)
    damaged = [key for key, erasure in found.items() if not erasure]
    if damaged or (found and KEY not in keys):
        raise Problem(
            Cause.DAMAGE,
            f"{lake.url(next(iter(damaged), KEY))} is lost or damaged, so erased people could come "
            "back; restore it from a backup, or delete its folder and erase them again",
        )
    key = lake.read(KEY) if KEY in keys else secrets.token_bytes(32)
    return Marker(key), list(filter(None, found.values()))


def keep_key(lake: Lake, marker: Marker) -> Marker:
    """Of two first erasures, the key of the one that writes first counts."""
    lake.create(KEY, marker.key)
    return Marker(lake.read(KEY))
