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
        events, data = [], self._data
        for line in lines:
            if not line or line == b"\r":
                if event := b"\n".join(data).strip():
                    events.append(event)
                data.clear()
            elif line[:5] == b"data:":
                data.append(line[5:].strip())
        return events
