"""Nothing lost under fire: python -m tests.survival ENGINE ROUNDS [--seed N] [--small-disk]

Each round changes the shop, also during paging, and runs the chain through API faults and one
blow. Then it re-runs only the days that failed or changed, and compares with its own record.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from orders_pipeline.days import span
from orders_pipeline.demo.server import Reply
from tests.driver import D1, D2, D3, Pipeline, order
from tests.servers.cutter import running_cutter
from tests.servers.orders import ScriptedServer
from tests.servers.postgres import running_postgres

DAYS = (D1, D2, D3)
# One statement, so one snapshot. Each number is 0 unless part of a batch is visible.
PARTS_OF_A_BATCH = """
with versions as (
    select order_id, _batch_id, _load_ts from marts.fct_orders
    union all select order_id, _batch_id, _load_ts from ops.held_orders
    union all select order_id, _batch_id, _load_ts from ops.deleted_orders),
last as (select * from ops.loads where _load_ts = (select max(_load_ts) from ops.loads))
select
    (select count(*) - count(distinct order_id) from versions),
    (select count(*) from versions where _batch_id not in (select _batch_id from ops.loads)),
    (select count(*) from versions where _load_ts = (select max(_load_ts) from last))
        - (select coalesce(sum(published), 0) from last),
    (select count(*) from marts.fct_orders o
        full join (select order_id, sum(amount) as amount from marts.fct_order_lines group by 1) l
        using (order_id) where coalesce(o.subtotal, -1) <> coalesce(l.amount, 0))"""


class Harness:
    def __init__(self, pipeline, seed, cutter=None):
        self.pipeline, self.cutter, self.rng = pipeline, cutter, random.Random(seed)
        self.api_rng, self.lock = random.Random(seed), threading.Lock()
        self.truth, self.changed_days, self.counts = {}, set(), Counter()
        self.made = self.changes_left = 0
        pipeline.set(
            source__paging__size=8, source__timeout_seconds=1, source__attempts=4, retries__max=1
        )
        for day in DAYS * 30:
            self._put(self.rng, self._new_id(), day, f"{day}T12:00:00Z")
        pipeline.backfill(D1, D3)

    def _new_id(self):
        self.made += 1
        return f"N{self.made}"

    def _put(self, rng, order_id, day, updated):
        amounts = [
            str(Decimal(rng.randrange(1, 10**6)).scaleb(-4)) for _ in range(rng.randrange(4))
        ]
        fields = {
            "currency": rng.choice(("EUR", "KWD")),
            "status": rng.choice(("paid", "paid", "pending")),
        }
        self.truth[order_id] = order(
            order_id, day, updated, amounts, refunded=str(rng.randrange(2)), **fields
        )
        self.pipeline.shop.put([self.truth[order_id]])
        self.changed_days.add(day)

    def change(self, rng):
        order_id, now = rng.choice(sorted(self.truth)), datetime.now(UTC).isoformat()
        day, kind = (
            self.truth[order_id]["order_date"][:10],
            rng.choice(("edit", "redate", "delete", "add")),
        )
        self.counts[kind] += 1
        if kind == "delete":
            del self.truth[order_id]
            self.pipeline.shop.delete(order_id)
            self.changed_days.add(day)
        else:
            self._put(
                rng,
                self._new_id() if kind == "add" else order_id,
                day if kind == "edit" else rng.choice(DAYS),
                now,
            )

    def misbehave(self, request):
        with self.lock:
            if self.changes_left and "cursor" in request.query and self.api_rng.random() < 0.4:
                self.changes_left -= 1
                self.change(self.api_rng)
            fault = self.api_rng.choices(
                (None, "401", "429", "5xx", "cut-off", "hang"), (80, 4, 4, 5, 5, 2)
            )[0]
            self.counts[fault or "clean request"] += 1
        server = self.pipeline.server
        if fault == "401":
            server.tokens.clear()
        elif fault == "hang":
            time.sleep(1.5)
        elif fault == "cut-off":
            return server.real_answer(request)._replace(cut_off=True)
        return {"429": Reply(429, {}), "5xx": Reply(503, b"")}.get(fault)

    def _range(self):
        return sorted(self.rng.choices(DAYS, k=2))

    def _spawn(self, days):
        return self.pipeline.spawn("backfill", "--from", days[0], "--to", days[1])

    def _into_a_random_step(self, process):
        step = self.rng.choice(
            ("Run ", "extract:", "stage:", "transform:", "quality:", "quality:", "load:", "report:")
        )
        next((line for line in process.stdout if line.startswith(step)), None)
        time.sleep(self.rng.uniform(0, 0.15) if self.rng.random() < 0.6 else self.rng.uniform(0, 1))

    def kill(self):
        process = self._spawn(days := self._range())
        self._into_a_random_step(process)
        process.kill()
        process.communicate()
        return [(days, process.returncode)]

    def overlap(self):
        started = [(days, self._spawn(days)) for days in (self._range(), self._range())]
        return [(days, process.communicate() and process.returncode) for days, process in started]

    def api_only(self):
        return [(days := self._range(), self.pipeline.backfill(*days, expect=None).status)]

    def cut_commit(self):
        self.cutter.after, self.cutter.commits_to_pass = (
            self.rng.random() < 0.5,
            self.rng.randrange(16),
        )
        results = self.api_only()
        self.cutter.commits_to_pass = None
        self.counts["connections cut"] = self.cutter.cuts
        return results

    def full_disk(self):
        """Only on a small file system of the harness's own."""
        process, ballast = self._spawn(days := self._range()), self.pipeline.home / "ballast"
        self._into_a_random_step(process)
        with ballast.open("wb") as file:
            free = shutil.disk_usage(ballast.parent).free
            subprocess.run(
                ["fallocate", "-l", str(free - self.rng.randrange(20_000)), file.name],
                capture_output=True,
            )
        process.communicate()
        ballast.unlink()
        return [(days, process.returncode)]

    @contextmanager
    def _reader(self):
        done, wrong = threading.Event(), []

        def poll():
            while not done.wait(0.1):
                try:
                    seen = self.pipeline.rows(PARTS_OF_A_BATCH)
                except Exception:  # a full disk can refuse readers too; that shows them nothing
                    self.counts["reads refused"] += 1
                    continue
                self.counts["reads"] += 1
                wrong.extend(row for row in seen if any(row))

        (thread := threading.Thread(target=poll)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        assert not wrong, f"a reader saw part of a batch: {wrong}"

    def round(self, blow):
        self.changed_days.clear()
        self.change(self.rng), self.change(self.rng)
        self.changes_left, self.pipeline.server.before = 2, self.misbehave
        with self._reader():
            results = getattr(self, blow)()
            with self.lock:
                self.changes_left, self.pipeline.server.before = 0, lambda request: None
            failed = [days for days, status in results if status]
            self.counts.update([blow, *[f"{blow} failed its run"] * len(failed)])
            again = {str(d) for days in failed for d in span(*map(datetime.fromisoformat, days))}
            again = sorted({day[:10] for day in again} | self.changed_days)
            for days in [again] if again != [D1, D3] else self.rng.sample([[D1], [D3]], 2):
                self.pipeline.backfill(days[0], days[-1])
        self.compare()

    def compare(self):
        pipeline, report = self.pipeline, {}
        for day in DAYS:
            placed = [o for o in self.truth.values() if o["order_date"].startswith(day)]
            expected = {
                ("fct_orders", "order_id, status, currency, total, refunded"): [
                    (
                        o["order_id"],
                        o["status"],
                        o["currency"],
                        Decimal(o["total"]),
                        Decimal(o["refunded"]),
                    )
                    for o in placed
                ],
                ("fct_order_lines", "order_id, line_id, amount"): [
                    (o["order_id"], line["line_id"], Decimal(line["amount"]))
                    for o in placed
                    for line in o["lines"]
                ],
            }
            for (table, columns), rows in expected.items():
                stored = pipeline.rows(
                    f"select {columns} from marts.{table} where order_day = '{day}'"
                )
                assert sorted(stored) == pipeline.exported(day, columns, table) == sorted(rows), (
                    day,
                    table,
                )
            for o in placed:
                sale = (
                    (1, Decimal(o["total"]), Decimal(o["refunded"]))
                    if o["status"] == "paid"
                    else (0, 0, 0)
                )
                report[day, o["currency"]] = tuple(
                    map(sum, zip(report.get((day, o["currency"]), (0, 0, 0)), sale, strict=True))
                )
        assert pipeline.report() == report and len(pipeline.ids()) == len(self.truth)


def behind_cutter(stack, pipeline, postgres, url):
    cutter = stack.enter_context(running_cutter(postgres.port))
    pipeline.set(warehouse__url=url.replace(f":{postgres.port}/", f":{cutter.port}/"))
    return cutter


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=("duckdb", "postgres"))
    parser.add_argument("rounds", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--small-disk", action="store_true", help="mount and fill a tmpfs; needs root"
    )
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("ORDERS_", "DAGSTER_"))]:
        del os.environ[name]
    with ExitStack() as stack:
        os.chdir(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        folder.chmod(0o755)
        pipeline, cutter = Pipeline(folder, stack.enter_context(ScriptedServer())), None
        blows = ["kill", "kill", "overlap", "api_only"]
        if args.small_disk:
            pipeline.home.mkdir()
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", pipeline.home], check=True
            )
            stack.callback(subprocess.run, ["umount", "--lazy", pipeline.home])
            blows.append("full_disk")
        if args.engine == "postgres":
            postgres = stack.enter_context(running_postgres())
            url = postgres.create_database("survival")
            if args.small_disk:
                (tables := pipeline.home / "tables").mkdir()
                shutil.chown(tables, "postgres")
                postgres.execute(f"create tablespace small location '{tables}'")
                postgres.execute("alter database survival set tablespace small")
            cutter = behind_cutter(stack, pipeline, postgres, url)
            blows += ["cut_commit"] * 2
        harness = Harness(pipeline, args.seed, cutter)
        for number in range(1, args.rounds + 1):
            harness.round(blow := harness.rng.choice(blows))
            print(f"round {number}: {blow}; all equal", flush=True)
        print(dict(sorted(harness.counts.items())))


if __name__ == "__main__":
    main()
