"""Running the real command: in pipes, or on a pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

COMMAND = [sys.executable, "-m", "skills_di.cli"]
_STYLE = re.compile(r"\x1b\[[0-9;]*m|\x1b\[\?\d+[hl]")
# A new session has no controlling terminal until it takes one, and Ctrl-C needs one.
_ON_TERMINAL = """
import fcntl, signal, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
from skills_di.cli import main
main()
"""


def piped(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **{"input": ""} | options)


class Person:
    """Reads and types at a terminal of 80 columns."""

    def __init__(self, process, terminal):
        self.process = process
        self._terminal = terminal
        self._received = b""
        self._read_to = 0

    @property
    def screen(self):
        """All that was shown, without colours."""
        return _STYLE.sub("", self._received.decode(errors="ignore")).replace("\r\n", "\n")

    @property
    def raw(self):
        return self._received.decode(errors="ignore")

    def sees(self, text):
        """Wait for the text, and return what was shown since the last wait."""
        deadline = time.monotonic() + 60
        while (found := self.screen.find(text, self._read_to)) < 0:
            assert time.monotonic() < deadline and self._receive(), f"no {text!r} in:\n{self.screen}"
        start, self._read_to = self._read_to, found + len(text)
        return self.screen[start : self._read_to]

    def types(self, keys):
        if "\x03" in keys:
            self._until_idle()
        os.write(self._terminal, keys.encode())

    def _until_idle(self):
        """Python's readline misses a signal between showing its prompt and starting to wait. No person is so quick."""
        status, asleep = Path(f"/proc/{self.process.pid}/stat"), 0
        for _ in range(3000):
            time.sleep(0.01)
            asleep = 0 if status.exists() and status.read_text().rpartition(")")[2].split()[0] == "R" else asleep + 1
            if asleep == 5:
                return

    def exit_code(self):
        deadline = time.monotonic() + 60
        while self._receive():
            assert time.monotonic() < deadline, f"it did not end:\n{self.screen}"
        assert "Traceback" not in self.screen
        return self.process.wait(60)

    def _receive(self):
        """False once the terminal has closed."""
        if not select.select([self._terminal], [], [], 1)[0]:
            return True
        try:
            data = os.read(self._terminal, 65536)
        except OSError:
            return False
        self._received += data
        return bool(data)


@contextmanager
def on_terminal(*arguments):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    process = subprocess.Popen(
        [sys.executable, "-c", _ON_TERMINAL, *arguments],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        env=os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"},
    )
    os.close(theirs)
    try:
        yield Person(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
