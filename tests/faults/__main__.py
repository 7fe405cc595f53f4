"""Run the fault test at length. The exit status is 1 if a promise is broken."""

import argparse
import asyncio
import logging
import sys

from skills_di.stores import open_store
from tests.faults.tenants import run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--turns", type=int, default=1_000_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--store", default="sqlite://", help="the URL of an empty store; by default, memory")
options = parser.parse_args()

logging.disable(logging.CRITICAL)
store = open_store(options.store)
ledger = asyncio.run(run(store, options.turns, options.seed))
store.close()
print(", ".join(f"{count:,} {what}" for what, count in ledger.totals.most_common()))
print("\n".join(problem[:500] for problem in ledger.problems[:20]) or "No cross-over, lost row or double write.")
sys.exit(bool(ledger.problems))
