import json
import pickle

from nearfar.notes import Note, as_note, notes_json

NOTE = Note("lowered", "k lowered from 9 to 4.", name="k", value=4)


def test_a_note_keeps_its_code_and_fields_in_the_store_and_between_workers():
    (stored,) = json.loads(json.dumps(notes_json([NOTE])))
    for back in (as_note(stored), pickle.loads(pickle.dumps(NOTE))):
        assert (back, back.code, back.fields) == ("k lowered from 9 to 4.", "lowered", NOTE.fields)


def test_a_sentence_of_an_older_store_is_a_note_without_fields():
    note = as_note("Two rows were left out.")
    assert (note, note.code, note.fields) == ("Two rows were left out.", "text", {})
