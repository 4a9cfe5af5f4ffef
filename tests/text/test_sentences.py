import pytest
from hypothesis import given
from hypothesis import strategies as st

from dvcray.models.describers.sentences import first_sentence, without_afterthought
from dvcray.text.sentences import ends_in_abbreviation, sentence_spans


@pytest.mark.parametrize(
    "sentence",
    [
        "A man walks down Main St. in the rain.",
        "A cook adds 2 tbsp. of sugar and approx. 3 cups of flour.",
        "Prof. Lee and Sgt. Pepper wave.",
        "A sign for Acme Inc. hangs on a wall.",
        "A view of Mt. Fuji at 6 a.m. on Jan. 5.",
        "Tools, e.g. a saw, lie on a bench.",
        "Player No. 7 kicks a 5 ft. ball.",
        "J. K. Rowling signs a book.",
        "La Sra. García cocina.",
        "Ein Mann hält z. B. eine Tasse.",
        'A sign says "Stop. Look" in red.',
        "A man watches TV.",
        "A man waves at me.",
        "A wall is hung with art.",
        "It is OK.",
        "A girl says no.",
        "a dog runs.",
    ],
)
def test_a_caption_is_not_cut_at_an_abbreviation(sentence):
    following = "it is day." if sentence.islower() else "It is day."
    assert first_sentence(sentence) == first_sentence(f"{sentence} {following}") == sentence


@pytest.mark.parametrize(
    "sentence",
    [
        "A man, wearing a red hat, rides a bike.",
        "A man, wearing a red hat, riding a bike.",
        "A man in black pants, holding a phone.",
        "A man stands, holding a phone, and waves.",
        "A woman is cooking, singing and dancing.",
        "A kitchen has a sink, dining table and chairs.",
        "A room is shown with a door, ceiling with a fan.",
        "A table has tools, including a saw.",
        "A boy runs, during a storm.",
    ],
)
def test_a_caption_is_not_cut_at_a_comma_that_it_needs(sentence):
    assert without_afterthought(sentence) == sentence


def test_a_quotation_that_stops_short_keeps_its_abbreviation():
    assert first_sentence('A sign says "Dr. Smith') == "A sign says Dr. Smith."


def test_an_afterthought_is_dropped_from_a_whole_sentence():
    sentence = "A man, wearing a hat, is in a room"
    assert without_afterthought(f"{sentence}, looking at a laptop.") == f"{sentence}."


def test_decoding_can_tell_an_abbreviation_from_a_last_word():
    assert all(
        map(ends_in_abbreviation, ["A sign for Dr", " a U", "a U.S", "6 p.m", "2 tbsp", "No"])
    )
    assert not any(map(ends_in_abbreviation, ["", "A man", "in the sun", "a TV", "Dr.", "a car"]))


@given(st.text(st.sampled_from('aB3 .!?"()\n\u3002\u72d7\U0001f600'), max_size=40) | st.text())
def test_sentences_cover_their_text(text):
    assert "".join(text[first:after] for first, after in sentence_spans(text)) == text
