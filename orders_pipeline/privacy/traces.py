"""Tell quickly that a page cannot be about a person. Reading it takes far longer."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.privacy.erasures import Person

PLAIN = re.compile("[A-Za-z0-9_.-]+")
ESCAPED = r"\\u00(2[de]|3[0-9]|[46][1-9a-f]|5[0-9af]|7[0-9a])"  # one of those, which JSON allows
MOST_TRACES, LONGEST = 200, 12  # with more, the search is slower than reading


def may_hold(person: Person) -> Callable[[bytes], bool]:
    names = {email.partition("@")[0].replace("i", "İ") for email in person.emails}  # it may be one
    traces = set(map(_trace, names | person.customer_ids | person.order_ids))
    pattern = "|".join([ESCAPED, *traces])

    def search(body: bytes) -> bool:
        page = pa.array([body], pa.binary())
        return bool(pc.match_substring_regex(page, pattern, ignore_case=True)[0].as_py())

    return search if len(traces) <= MOST_TRACES else lambda body: True


def _trace(name: str) -> str:
    """A run of its plain characters, which no source writes otherwise. Digits make one rare."""
    runs = PLAIN.findall(name)
    return re.escape(
        max(runs, key=lambda run: (not run.isalpha(), len(run)), default="")[-LONGEST:]
    )
