"""Heuristics that resolve class names to labels, and clip names to recordings."""

import re
import unicodedata

from lightanomaly.datasets.clip import ABNORMAL, NORMAL
from lightanomaly.vision.kinds import PERSON_DOWN


def _build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SPELLINGS = {
    NORMAL: "normal normals adl adls everyday daily ordinary usual regular routine background safe ok benign "
    "peaceful calm nothing none empty neutral normale normales normali normais normaal normalne normalny "
    "normální normál normalno normaali alltag норма нормально нормальное 正常 通常 정상 طبيعي",
    "fall": "fall falls falling fallen fell falldown",
    "violence": "violence violent fight fights fighting assault assaults brawl brawls aggression aggressive",
    ABNORMAL: "abnormal abnormals abnormality anomaly anomalies anomalous incident incidents",
    "suspicious": "suspicious",
    "running": "running run runs",
    "loitering": "loitering loiter",
    "intrusion": "intrusion intrusions intruder intruders",
    "unusual": "unusual",
}
_LABEL_BY_WORD = {word: label for label, spellings in _SPELLINGS.items() for word in spellings.split()}
KNOWN_LABELS = (*_SPELLINGS, PERSON_DOWN)

_NEGATIONS = _build_word_set("no non not without never free false")
_STOP_WORDS = _build_word_set(
    "train training test testing val valid validation dev eval split fold set sets data dataset datasets "
    "video videos vid vids clip clips footage recording recordings file files sample samples example "
    "examples raw rgb mp avi class label labelled labeled the of a only"
)
_MODIFIER_WORDS = _build_word_set(
    "event events activity activities behaviour behaviours behavior behaviors action actions living life "
    "scene scenes real down forward forwards backward backwards sideways person people day night indoor "
    "outdoor cam camera new old extra more copy"
)
_AMBIGUOUS_WORDS = _build_word_set(
    "other others misc miscellaneous mixed all unknown sure certain clear unclear used sorted "
    "unsure unsorted unlabelled unlabeled maybe review todo "
    "folder untitled temp tmp backup archive export exports positive positives negative negatives pos neg "
    "yes true good bad alarm alarms alert alerts motion room subject site channel "
    "walk walks walking sit sitting stand standing lie lying laying sleep sleeping rest resting "
    "bend bending crouching kneeling hug hugs hugging handshake handshakes exercise exercising"
)


def _tokenize_name(name: str) -> list[str]:
    """Split a name into lowercase words, separating negation prefixes and dropping stop words."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+", spaced_name.casefold()):
        prefix_match = re.fullmatch(r"(non|not|no)(.+)", word)
        has_negation_prefix = (
            prefix_match and word not in _LABEL_BY_WORD and prefix_match[2] in _LABEL_BY_WORD
        )
        words += prefix_match.groups() if prefix_match and has_negation_prefix else [word]
    return [word for word in words if word not in _STOP_WORDS]


def is_structural_name(name: str) -> bool:
    """Return whether the name consists only of stop words, as `train` and `videos` do."""
    return bool(re.search(r"[^\W\d_]", name)) and not _tokenize_name(name)


def find_known_label(name: str) -> str | None:
    """Return the built-in label that the name denotes unambiguously, taking negation into account."""
    if _tokenize_name(name) == PERSON_DOWN.split("_"):  # Both words are modifiers in any other name.
        return PERSON_DOWN
    words = [word for word in _tokenize_name(name) if word not in _MODIFIER_WORDS]
    content_words = [word for word in words if word not in _NEGATIONS]
    labels = {_LABEL_BY_WORD.get(word) for word in content_words}
    if len(words) - len(content_words) == 1 and content_words:
        if labels == {NORMAL}:
            return ABNORMAL if words[0] in ("not", "non") else None
        has_leading_negation = words[0] in (
            "no",
            "non",
            "not",
            "without",
        ) and not _AMBIGUOUS_WORDS.intersection(content_words)
        is_negated_event = labels.isdisjoint({None, NORMAL}) or set(content_words) <= {
            "alarm",
            "alarms",
            "alert",
            "alerts",
        }
        return NORMAL if is_negated_event or (has_leading_negation and NORMAL not in labels) else None
    if words != content_words:
        return (
            NORMAL if _tokenize_name(name) in (["no", "event"], ["no", "events"], ["non", "event"]) else None
        )
    return labels.pop() if len(labels) == 1 else None


def resolve_label(name: str) -> str | None:
    """Return a built-in label, the name of a new kind, or None if the name is ambiguous."""
    if label := find_known_label(name):
        return label
    words = _tokenize_name(name)
    is_ambiguous = any(
        word in _LABEL_BY_WORD or word in _NEGATIONS or word in _AMBIGUOUS_WORDS for word in words
    )
    kind = "-".join(word for word in words if word not in _MODIFIER_WORDS)
    return None if is_ambiguous or not kind or (kind.isascii() and len(kind) < 3) else kind


_CHUNK_SUFFIX_PATTERN = re.compile(
    r"""(?<=.)(?:
        [ _.-]* \(? (?<![a-z]) (?:part|pt|piece|seg|segment|chunk|split|cut|trim|trimmed) [ _.-]*\d* \)?
      | -scene-\d{3,}
      | [ _-]+ \d\d[.:]\d\d[.:]\d\d(?:\.\d+)? - \d\d[.:]\d\d[.:]\d\d(?:\.\d+)?
      | [ _-]+ copy (?:\ ?\(?\d+\)?)?
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBERED_CHUNK_PATTERN = re.compile(r"(.*\d.*?)[ _-]+(?:clip[ _-]*)?\d{1,3}", re.IGNORECASE)


def parse_recording_name(stem: str) -> str | None:
    """Return the source recording of a chunk named like `hall_part2` or `cam3-0412_007`, else None."""
    base = stem
    while (stripped_name := _CHUNK_SUFFIX_PATTERN.sub("", base)) != base:
        base = stripped_name
    if base != stem:
        return base.casefold()
    return match[1].casefold() if (match := _NUMBERED_CHUNK_PATTERN.fullmatch(stem)) else None
