from dvcray.annotations.files import read_annotations
from dvcray.annotations.words import split_words
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN, Vocabulary


def test_words_are_split_as_pdvc_splits_them():
    sentence = ' The man\'s half-full cup (tea/milk),\\nfell: "Ouch!"\n'
    assert " ".join(split_words(sentence)) == "the man's half full cup (tea milk) fell ouch"


def test_typeset_and_foreign_punctuation_splits_words_as_the_plain_does():
    assert split_words("He\u2019s \u201cdone\u201d\u2026") == split_words('He\'s "done"...')
    assert split_words("«काटता है।» يقليه؟ col·legi") == ["काटता", "है", "يقليه", "col·legi"]


def test_rare_words_are_unknown_and_never_written():
    vocabulary = Vocabulary.from_sentences(["a café opens", "a café shuts"], min_count=2)
    ids = vocabulary.encode("A café opens.")
    assert ids[2] == UNKNOWN
    assert vocabulary.decode([*ids, BOUNDARY, *ids]) == "a café."


def test_youcook2_gives_the_published_training_vocabulary(shared_data):
    videos = read_annotations(shared_data / "youcook2" / "train.json").values()
    sentences = [event.sentence for video in videos for event in video.events]
    assert len(Vocabulary.from_sentences(sentences, min_count=2).words) == 1421
