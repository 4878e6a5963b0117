"""The words that decide whether a period ends a sentence, as RE2 alternations."""


def _create_alternation(words: str) -> str:
    return "(?:" + "|".join(words.split()) + ")"


PREFIX_ABBREVIATION = _create_alternation(
    """
    Mr Mrs Ms Messrs Dr Drs Prof St Mt Ft Gen Gov Sen Rep Rev Hon Lt Col Maj Sgt Capt Cpl Adm Ph
    vs cf Hr Hrn Fr Frl Dipl Ing bzw ca vgl ggf inkl exkl zzgl sog evtl geb ehem Mio Mrd
    MM Mme Mlle Mgr Sra Srta Dra Sr Sig Dott Dhr Mevr Dl Dna ул им проф д-р डॉ
    """
)
"""It usually stands before a name or a noun, so a capital letter after it means nothing."""

FINAL_ABBREVIATION = _create_alternation(
    r"""
    etc Inc Ltd Co Corp Bros Jr Ave Blvd Rd Dept dept Univ No Nos Fig fig Vol vol Ch Sec Art Eq pp
    approx est incl esp al min sec yr yrs hr hrs lb lbs oz ft sq Tel tel
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Okt Nov Dec Dez Mon Tue Tues Wed Thu Thurs Fri
    Nr nr Str Abs Abb Kap Bd Std Min Mill Jh usw bspw allg insb env pág núm др руб тыс млн стр
    [IVX]{2,5}
    """
)
"""It can end a sentence, and does so before a capital letter."""

SENTENCE_STARTER = _create_alternation(
    """
    A An The This That These Those There Here He She It We They I You His Her Its Our Their My Your
    One Two Three Four Five Six Several Some Many Most All Another Each Both No Not And But So Then
    Now If When While After Before However Yet In On At For With As To What Who Where Why How Please
    Der Die Das Den Dem Ein Eine Einer Er Sie Es Wir Ich Du Man Zwei Drei Vier Mehrere Einige Viele
    Diese Dieser Dies Und Aber Doch Dann Auch Im Am Auf Mit Nach Bei Für Wenn Als Wie Was Wer
    Le La Les Un Une Il Ils Elle Elles Nous Vous Je Ce Cette Deux Mais Et Dans El Los Las Una Dos
    """
)
"""A function word, whose capital letter starts a sentence even after an abbreviation."""

ARTICLE = _create_alternation("a an the two ein eine der die das zwei")
"""Unlike a top-level domain or a file extension, it starts a sentence after a period alone."""

CONJUNCTION = _create_alternation("and but or und aber oder et mais ou")
"""After an ellipsis, it continues the sentence."""

WORD_BEFORE_NAME = _create_alternation("by and with said says von und mit par et")
"""A single letter after it is an initial."""

WORD_BEFORE_ORDINAL = _create_alternation(
    "am im vom zum zur beim ins ab bis seit und als der die das dem den des"
    " (?:ein|sein|ihr|mein|dein|unser|jed)(?:e[mnrs]?)?"
)
"""In German, a number with a period after it is an ordinal."""

WORD_AFTER_ORDINAL = _create_alternation(
    """
    januar jänner februar märz april mai juni juli august september oktober november dezember
    marts mars maj desember december [a-zä]{4,6}kuuta
    ledna února března dubna května června července srpna září října listopadu prosince
    und bis oder jahrhunderts? klasse
    """
)
"""Mostly the months of languages that write the day with a period."""
