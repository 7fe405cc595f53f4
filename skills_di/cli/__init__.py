"""The `skills-di` command."""

import signal
import sys

from skills_di._extras import needs_extra
from skills_di.cli.exits import Exit
from skills_di.errors import MissingExtra

__all__ = ["main"]


def main() -> None:
    """Run the command in `sys.argv`, and exit. It takes over the process's standard streams."""
    try:
        with needs_extra("The skills-di command", "cli"):
            from skills_di.cli.commands import app
    except MissingExtra as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.MISSING_EXTRA)
    try:
        app(prog_name="skills-di")
    finally:
        # Python now waits for any tool that still runs on a thread. Ctrl-C ends that wait with no traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
