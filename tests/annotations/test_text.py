import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dvcray import InputError
from dvcray.annotations.text import decode
from dvcray.storage.location import Location

FILE = Location.of("a.csv")
TABLE = "video,start,end,sentence\nkitchen,0,15.2,%s\n"
CUE = "1\n00:00:01,000 --> 00:00:04,500\n%s\n"
WESTERN = "A caf\u00e9 owner\u2019s soup."


@pytest.mark.parametrize("form", [TABLE, CUE, "%s"])
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")))
@example("\u00b0")
@example("+AGEAYgBj- ~{<:Ky~}")
@example("<meta charset=latin-1> \u00f1")
@example("# coding: cp1251 \u00f1")
@example("ID3AB 0 1##\u00e9")
def test_valid_utf_8_is_never_taken_for_another_encoding(form, sentence):
    assert decode((form % sentence).encode(), FILE) == form % sentence


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode_is_read_without_a_word(caplog, encoding):
    text = TABLE % WESTERN
    assert decode(text.replace("\n", "\r\n").encode(encoding), FILE) == text
    assert not caplog.messages


@pytest.mark.parametrize("form", [TABLE, CUE])
@pytest.mark.parametrize(
    ("encoding", "sentence"),
    [
        ("cp1252", WESTERN),
        ("cp1252", "el niño añade aceite a la sartén."),
        ("cp1250", "Mężczyzna kroi cebulę na stół."),
        ("cp1251", "мужчина режет лук."),
        ("cp932", "男の人が玉ねぎを切っています。"),
    ],
)
def test_a_windows_code_page_is_read_and_named(caplog, form, encoding, sentence):
    assert decode((form % sentence).encode(encoding), FILE) == form % sentence
    assert "it is not Unicode, and is read as" in caplog.text


def test_an_accent_far_into_a_file_counts():
    text = TABLE % ("plain " * 50_000 + WESTERN)
    assert decode(text.encode(), FILE) == text


@pytest.mark.parametrize("content", [bytes(range(256)), TABLE.encode("utf-16")[:-1]])
def test_what_is_not_text_is_refused(content):
    with pytest.raises(InputError, match="save it as UTF-8"):
        decode(content, FILE)
