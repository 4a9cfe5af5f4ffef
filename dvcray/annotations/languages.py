"""The language tags that downloaders and players put in the names of subtitle files."""

import re

# ISO 639-1 with the old codes that YouTube keeps, less `ts`, which is a video's extension.
_TWO_LETTERS = (
    "aa ab ae af ak am an ar as av ay az ba be bg bh bi bm bn bo br bs ca ce ch co cr cs cu cv cy "
    "da de dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu "
    "hy hz ia id ie ig ii ik in io is it iu iw ja ji jv jw ka kg ki kj kk kl km kn ko kr ks ku kv "
    "kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv "
    "ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss "
    "st su sv sw ta te tg th ti tk tl tn to tr tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh "
    "zu"
)
# Nearly any three letters are some language's code, so these are the usual ones that are no
# everyday word: `my.cat` is not in Catalan.
_THREE_LETTERS = (
    "afr ara bho bul ceb ces chi chs cht cmn cze dan deu dut ell eng est eus fas fil fin fra fre "
    "ger glg gre haw heb hin hmn hrv hun ind isl ita jpn kor lav lit msa nld nob nor pob pol por "
    "ron rus slk slo slv spa srp swa swe tam tel tgl tha tur ukr und urd vie yue zho"
)
_NAMES = (
    "arabic chinese dutch english french german hindi italian japanese korean portuguese russian "
    "spanish"
)
_CODES = f"{_TWO_LETTERS} {_THREE_LETTERS}".replace(" ", "|")
# A script, a region, YouTube's `orig`, a translation's source, or the id of one of its tracks.
_SUBTAG = r"[A-Z][a-z]{3}|han[st]|[A-Za-z]{2}|\d{3}|orig|auto|x-autogen|[\w-]{11}"
LANGUAGE_TAG = re.compile(
    rf"(?<=.)\.(?:(?i:{_CODES})(?:[-_](?:{_SUBTAG})){{0,4}}|(?i:{_NAMES.replace(' ', '|')}))"
    r"(?i:\.(?:forced|sdh|cc|hi|default|auto))*$"
)
"""A tag such as `.en`, `.es-419` or `.eng.forced` at the end of a file's stem."""
