"""Finding the name that a user means."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from ppltrees.base.errors import unknown_name


def tidied(text: str) -> str:
    """Without stray spaces, and with accents spelled one way."""
    return unicodedata.normalize("NFC", text.strip().strip("\ufeff\u200b"))


class NameFinder:
    """Matches a name exactly, or in another letter case where only one name fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self._exact = set(self.names)
        self._folded: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self._folded[tidied(name).casefold()].append(name)

    def get(self, text: object) -> str | None:
        if str(text) in self._exact:
            return str(text)
        matches = self._folded.get(tidied(str(text)).casefold(), [])
        return matches[0] if len(matches) == 1 else None

    def find(self, text: object, kind: str = "column", where: str = "") -> str:
        if (name := self.get(text)) is None:
            raise unknown_name(kind, text, self.names, where)
        return name

    def find_all(self, texts: Iterable[object], kind: str = "column", where: str = "") -> list[str]:
        """A bare string is one name."""
        several = isinstance(texts, Iterable) and not isinstance(texts, str)
        return [self.find(text, kind, where) for text in (texts if several else [texts])]
