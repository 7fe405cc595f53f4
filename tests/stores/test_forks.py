"""A store that was used before a fork works in the parent and in every child."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import pytest

from skills_di.errors import StoreError
from skills_di.stores import MemoryStore, open_store
from tests.stores.forking import fork, join, meanwhile, run
from tests.stores.samples import ANN, LONG, connect, said, sql, write
from tests.support.services import ROOT, free_port, listening, serving

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")]


def texts(store, session_id):
    return [row.data["content"] for row in store.read(session_id, ANN).rows]


def busy_family(url):
    store, stop = open_store(url), threading.Event()
    write(store, "parent", said("first"))

    def work(name):
        for count in range(1, 11):
            write(store, name, said(name))
            assert texts(store, name) == [name] * count
        store.close()

    def keep_busy():
        while not stop.is_set():
            write(store, "parent", [])
            assert texts(store, "parent") == ["first"]

    thread = threading.Thread(target=keep_busy)
    thread.start()
    join(*[fork(partial(work, f"child {n}")) for n in range(4)])
    stop.set()
    thread.join()
    print(sorted(info.rows for info in store.sessions()))
    store.close()


def test_children_and_a_busy_parent_each_get_their_own_rows(url):
    assert run(busy_family, url) == ["[1, 10, 10, 10, 10]"]


def parent_leaves_first(url):
    store = open_store(url)
    write(store, "s", said("parent"))
    (child_waits, parent_says), (parent_waits, child_says) = os.pipe(), os.pipe()

    def child():
        write(store, "s", said("before"))
        os.write(child_says, b".")
        os.read(child_waits, 1)
        write(store, "s", said("after"))
        os._exit(0)

    pid = fork(child)
    os.read(parent_waits, 1)
    store.close()
    os.write(parent_says, b".")
    join(pid)
    print(*texts(store, "s"))
    store.close()


def test_a_childs_writes_outlast_the_parents_closing(url):
    """A SQLite child that held no lock of its own would write to a log that the parent had deleted."""
    assert run(parent_leaves_first, url) == ["parent before after"]


def fork_inside_a_transaction(url):
    store = open_store(url)
    write(store, "s", said("parent"))

    lease = store.acquire("s", ANN, LONG)

    def open_write(pause):
        if url.startswith("sqlite"):
            [connection] = store._database._connections._idle
            connection.set_trace_callback(lambda statement: statement == "COMMIT" and pause())
            store.append(lease, said("changed"))
            return
        with connect(url) as other:
            other.execute("BEGIN; LOCK skills_di_sessions IN SHARE MODE")
            writer = threading.Thread(target=store.append, args=[lease, said("changed")])
            writer.start()
            while not sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"):
                time.sleep(0.01)
            pause()
        writer.join()

    def child():
        try:
            print(*texts(store, "s"))
        except StoreError as error:
            print(error)
        store.close()

    if url.startswith("sqlite"):
        store._database._connections.patience = 0.01
    with meanwhile(open_write):
        join(fork(child))
    print(*texts(store, "s"))
    store.close()


def test_a_child_leaves_a_transaction_of_its_parents_alone(url):
    child, parent = run(fork_inside_a_transaction, url)
    assert "forked in the middle" in child if url.startswith("sqlite") else child == "parent"
    assert parent == "parent changed"


def fork_while_a_writer_waits(url):
    store, waiting = open_store(f"{url}?timeout=60"), threading.Event()
    write(store, "s", said("first"))
    hold = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('BEGIN IMMEDIATE'); print(); input()"
    command = [sys.executable, "-u", "-c", hold, url.removeprefix("sqlite:///")]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    store._database._connections._idle[0].set_trace_callback(lambda _: waiting.set())
    thread = threading.Thread(target=write, args=[store, "parent", said("parent")])
    thread.start()
    waiting.wait()
    pid = fork(lambda: write(store, "child", said("child")))
    holder.communicate(b"\n")
    join(pid)
    thread.join()
    print(*texts(store, "parent"), *texts(store, "child"))
    store.close()


def test_a_sqlite_writer_that_waits_for_a_lock_holds_up_neither_the_fork_nor_the_child(sqlite_url):
    assert run(fork_while_a_writer_waits, sqlite_url) == ["parent child"]


def fork_while_memory_is_locked():
    store = MemoryStore()

    def slow_append(pause):
        store.append(store.acquire("parent", ANN, LONG), (pause() and row for row in said("parent")))

    with meanwhile(slow_append):
        join(fork(lambda: print(write(store, "child", said("child")).position)))
    print(*texts(store, "parent"), len(store.sessions()))


def test_a_lock_of_the_memory_store_is_not_inherited():
    assert run(fork_while_memory_is_locked) == ["1", "parent 1"]


def test_the_workers_of_a_preloading_server_each_get_their_own_rows(url, tmp_path):
    port = free_port()
    options = ["--preload", "--workers=2", "--max-requests=6", f"--bind=127.0.0.1:{port}", "--no-control-socket"]
    command = [sys.executable, "-m", "gunicorn", *options, "tests.stores.preloaded:app"]

    def ask(name):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", f"/{name}")
            return connection.getresponse().read().decode().split()

    variables = os.environ | {"STORE_URL": url}
    with serving(command, lambda: listening(port), tmp_path / "log", cwd=ROOT, env=variables):
        with ThreadPoolExecutor(4) as threads:
            replies = list(threads.map(ask, range(16)))
        assert ask("master")[1:] == ["master", "master"]
    assert [texts for _, *texts in replies] == [[str(number)] for number in range(16)]
    assert len({process for process, *_ in replies}) > 2  # Some workers ended, and others were forked later.
