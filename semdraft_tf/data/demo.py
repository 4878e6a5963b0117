"""The demo corpus: synthetic English, German and French, from a small model-written grammar.

It shows that the toolkit works, and says nothing about real text. A model has to learn gender,
number and case agreement, French adjectives after the noun, and German verbs second or last:

    Today the red dog sees a bird, because the cats do not hear the cow.
    Heute sieht der rote Hund einen Vogel, weil die Katzen die Kuh nicht hören.
    Aujourd'hui le chien rouge voit un oiseau, parce que les chats n'entendent pas la vache.
"""

import random
import re
from typing import NamedTuple

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.corpus import Corpus

SPLITS = {"train": range(20_000), "valid": range(20_000, 20_200), "test": range(20_200, 20_700)}


class Word(NamedTuple):
    """A word's forms in each language."""

    en: list[str]
    de: list[str]
    fr: list[str]


def _parse_words(*entries: str) -> list[Word]:
    return [Word(*(forms.split() for forms in entry.split("|"))) for entry in entries]


# Singular, plural, gender.
NOUNS = _parse_words(
    "dog dogs | Hund Hunde m | chien chiens m",
    "cat cats | Katze Katzen f | chat chats m",
    "bird birds | Vogel Vögel m | oiseau oiseaux m",
    "horse horses | Pferd Pferde n | cheval chevaux m",
    "cow cows | Kuh Kühe f | vache vaches f",
    "goat goats | Ziege Ziegen f | chèvre chèvres f",
    "fox foxes | Fuchs Füchse m | renard renards m",
    "sheep sheep | Schaf Schafe n | mouton moutons m",
    "hen hens | Huhn Hühner n | poule poules f",
    "frog frogs | Frosch Frösche m | grenouille grenouilles f",
    "duck ducks | Ente Enten f | canard canards m",
    "child children | Kind Kinder n | enfant enfants m",
)
# German: the stem. French: masculine, feminine, and its position relative to the noun.
ADJECTIVES = _parse_words(
    "small | klein | petit petite before",
    "big | groß | grand grande before",
    "young | jung | jeune jeune before",
    "red | rot | rouge rouge after",
    "black | schwarz | noir noire after",
    "white | weiß | blanc blanche after",
    "tired | müd | fatigué fatiguée after",
    "hungry | hungrig | affamé affamée after",
)
# Third person singular, plural.
VERBS = _parse_words(
    "sees see | sieht sehen | voit voient",
    "hears hear | hört hören | entend entendent",
    "finds find | findet finden | trouve trouvent",
    "loves love | liebt lieben | aime aiment",
    "chases chase | jagt jagen | chasse chassent",
    "greets greet | grüßt grüßen | salue saluent",
    "knows know | kennt kennen | connaît connaissent",
)
ADVERBS = _parse_words("today|heute|aujourd'hui", "now|jetzt|maintenant", "here|hier|ici")


class NounPhrase(NamedTuple):
    noun: Word
    adjective: Word | None
    plural: bool
    definite: bool


class Clause(NamedTuple):
    subject: NounPhrase
    verb: Word
    object: NounPhrase
    negated: bool


class Sentence(NamedTuple):
    """A language-independent sentence: a main clause with an optional adverb and causal clause."""

    adverb: Word | None
    clause: Clause
    reason: Clause | None


def _sample_phrase(rng: random.Random, definite: bool = False) -> NounPhrase:
    noun = rng.choice(NOUNS)
    # If the English plural equals the singular, its translation would be ambiguous.
    plural = rng.random() < 0.4 and noun.en[0] != noun.en[1]
    adjective = rng.choice(ADJECTIVES) if rng.random() < 0.5 else None
    return NounPhrase(noun, adjective, plural, definite or plural or rng.random() < 0.5)


def _sample_clause(rng: random.Random) -> Clause:
    negated = rng.random() < 0.25
    return Clause(_sample_phrase(rng), rng.choice(VERBS), _sample_phrase(rng, negated), negated)


def _sample_sentence(rng: random.Random) -> Sentence:
    adverb = rng.choice(ADVERBS) if rng.random() < 0.4 else None
    clause = _sample_clause(rng)
    return Sentence(adverb, clause, _sample_clause(rng) if rng.random() < 0.25 else None)


def _join_clauses(main: list[str], conjunction: str, reason: list[str] | None) -> str:
    text = " ".join(main) + (f", {conjunction} {' '.join(reason)}" if reason else "")
    text = " ".join(text.split()).replace(" ,", ",")
    return text[0].upper() + text[1:] + "."


def _render_english(sentence: Sentence) -> str:
    def render_phrase(phrase: NounPhrase) -> str:
        adjective = phrase.adjective.en[0] if phrase.adjective else ""
        return f"{'the' if phrase.definite else 'a'} {adjective} {phrase.noun.en[phrase.plural]}"

    def render_clause(clause: Clause) -> list[str]:
        plural, forms = clause.subject.plural, clause.verb.en
        verb = f"{'do' if plural else 'does'} not {forms[1]}" if clause.negated else forms[plural]
        return [render_phrase(clause.subject), verb, render_phrase(clause.object)]

    adverb = sentence.adverb.en if sentence.adverb else []
    reason = sentence.reason and render_clause(sentence.reason)
    return _join_clauses(adverb + render_clause(sentence.clause), "because", reason)


# (gender or plural, accusative): the definite, then the indefinite article and adjective ending.
_GERMAN_ARTICLES = {
    ("m", False): ("der e", "ein er"),
    ("m", True): ("den en", "einen en"),
    **{("f", case): ("die e", "eine e") for case in (False, True)},
    **{("n", case): ("das e", "ein es") for case in (False, True)},
    **{("plural", case): ("die en", "") for case in (False, True)},
}


def _render_german(sentence: Sentence) -> str:
    def render_phrase(phrase: NounPhrase, accusative: bool) -> str:
        forms = _GERMAN_ARTICLES["plural" if phrase.plural else phrase.noun.de[2], accusative]
        article, ending = forms[not phrase.definite].split()
        adjective = phrase.adjective.de[0] + ending if phrase.adjective else ""
        return f"{article} {adjective} {phrase.noun.de[phrase.plural]}"

    def render_clause(clause: Clause, verb_index: int) -> list[str]:
        words = [render_phrase(clause.subject, False), render_phrase(clause.object, True)]
        words.append("nicht" * clause.negated)
        return [*words[:verb_index], clause.verb.de[clause.subject.plural], *words[verb_index:]]

    adverb = sentence.adverb.de if sentence.adverb else []
    main = adverb + render_clause(sentence.clause, verb_index=1 - len(adverb))
    reason = sentence.reason and render_clause(sentence.reason, verb_index=3)
    return _join_clauses(main, "weil", reason)


def _render_french(sentence: Sentence) -> str:
    def render_phrase(phrase: NounPhrase) -> str:
        feminine = phrase.noun.fr[2] == "f"
        singular_article = [["un", "une"], ["le", "la"]][phrase.definite][feminine]
        words = ["les" if phrase.plural else singular_article, phrase.noun.fr[phrase.plural]]
        if phrase.adjective:
            index = 1 if phrase.adjective.fr[2] == "before" else 2
            words.insert(index, phrase.adjective.fr[feminine] + "s" * phrase.plural)
        return " ".join(words)

    def render_clause(clause: Clause) -> list[str]:
        verb = clause.verb.fr[clause.subject.plural]
        verb = f"ne {verb} pas" if clause.negated else verb
        return [render_phrase(clause.subject), verb, render_phrase(clause.object)]

    adverb = sentence.adverb.fr if sentence.adverb else []
    reason = sentence.reason and render_clause(sentence.reason)
    text = _join_clauses(adverb + render_clause(sentence.clause), "parce que", reason)
    return re.sub(r"\b([Lln]|qu)[ea] (?=[aeiou])", r"\1'", text)


_RENDERERS = {"en": _render_english, "de": _render_german, "fr": _render_french}


def get_demo_languages(target_count: int) -> tuple[str, ...]:
    """Return the language codes of the source and of `target_count` targets in a demo run."""
    return tuple(_RENDERERS)[: 1 + target_count]


def demo_corpus(split: str = "train", languages: tuple[str, ...] = ("en", "de")) -> Corpus:
    """Generate a split of the synthetic demo corpus. The result is the same on every call.

    Args:
        split: "train" (20,000 rows), "valid" (200) or "test" (500). The splits are disjoint.
        languages: The language of each side, source first: two or three of "en", "de" and "fr".

    Returns:
        An in-memory corpus with one side for each language.

    Raises:
        InputError: The split or a language does not exist, or the number of languages is invalid.
    """
    if split not in SPLITS or not _RENDERERS.keys() >= set(languages):
        raise InputError(f"the demo has the splits {list(SPLITS)} and languages {list(_RENDERERS)}")
    rng = random.Random(0)
    sentence_by_english: dict[str, Sentence] = {}
    while len(sentence_by_english) < SPLITS[split].stop:
        sentence = _sample_sentence(rng)
        sentence_by_english.setdefault(_render_english(sentence), sentence)
    sentences = list(sentence_by_english.values())[SPLITS[split].start :]
    return Corpus.from_pairs([_RENDERERS[code](x) for code in languages] for x in sentences)
