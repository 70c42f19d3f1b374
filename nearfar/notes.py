"""Notes and warnings as records: a code and fields for programs, and a sentence for people."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

UNCODED = "text"  # the code of a note that was stored as a sentence alone


class Note(str):
    """A sentence with a code and JSON fields. Logic and keys use those, and never the wording.

    It is a string because the public lists of notes and warnings are lists of strings.
    """

    code: str
    fields: dict[str, Any]

    def __new__(cls, code: str, sentence: str, /, **fields: Any) -> Self:
        note = super().__new__(cls, sentence)
        note.code, note.fields = code, fields
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)


def as_note(note: str | Mapping[str, Any]) -> Note:
    """A note from its JSON record, or from a sentence alone."""
    if isinstance(note, Mapping):
        return Note(note["code"], note["text"], **note["fields"])
    return note if isinstance(note, Note) else Note(UNCODED, note)


def notes_json(notes: Iterable[str]) -> list[dict[str, Any]]:
    """The records to store; `as_note` reads each back."""
    return [{"code": note.code, "fields": note.fields, "text": str(note)} for note in map(as_note, notes)]
