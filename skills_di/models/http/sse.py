"""Server-sent events."""


class EventSplitter:
    """Turns a stream's chunks, cut anywhere, into the data of its events."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes. Comments, names and empty events are skipped."""
        self._line.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self._line).split(b"\n")
        self._line = [rest]
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line in (b"", b"\r"):
                if any(self._data):
                    events.append(b"\n".join(self._data))
                self._data = []
        return events
