"""Serving a session's file. A user or a tool made it, so it must never run as a page of this site."""

from urllib.parse import quote

from starlette.responses import Response

from skills_di.files import PDF, SHOWN_TYPES, File

_PICTURES = SHOWN_TYPES - {PDF}
"""Their first bytes have been checked, and none can hold a script."""
_INERT = {*SHOWN_TYPES, "text/csv", "text/plain"}
"""Any other type is withheld, so that no page can load the file as a script or a style sheet."""


def download(file: File) -> Response:
    disposition = "inline" if file.media_type in _PICTURES else "attachment"
    if file.name:
        disposition += f"; filename*=UTF-8''{quote(file.name, safe='')}"
    headers = {
        "content-type": file.media_type if file.media_type in _INERT else "application/octet-stream",
        "content-disposition": disposition,
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
    }
    return Response(file.data, headers=headers)
