"""Collects the images of the items, so that the page holds each once and stays small enough to send."""

import re
from collections.abc import Iterator

from evaltui.traces.readers.media import attachments_in

MAX_BYTES = 15_000_000  # of all the images; later ones keep only their placeholder
_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")  # no address, and no SVG


class Images:
    def __init__(self) -> None:
        self._sources: dict[str, str] = {}  # by digest
        self._size = 0

    def add(self, value: object) -> list[str]:
        """Keep the images in a value, and return the digests of those that the page will hold."""
        digests = []
        for found in attachments_in(value):
            digest = found.digest
            if digest not in self._sources:
                if self._size + len(found.source) > MAX_BYTES or not _PICTURE.fullmatch(found.source):
                    continue
                self._sources[digest] = found.source
                self._size += len(found.source)
            digests.append(digest)
        return digests

    def elements(self) -> Iterator[bytes]:
        for digest, source in self._sources.items():
            yield f'<script type="application/octet-stream" id="image-{digest}">{source}</script>\n'.encode()
