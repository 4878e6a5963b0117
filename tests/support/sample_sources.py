"""Source lines that the translation and export tests share."""

from semdraft_tf import demo_corpus

SOURCES = demo_corpus("test").columns()[0][:60]

EDGE_CASES = [
    "a dog",
    "A dog sees a cat. A cow sees a hen.",
    "",
    "  ",
    " ".join(SOURCES),
    "x² 🙂 </s>",
    "the\tcat\u2028sees\r",
    "dog " * 300,
    "...  2024",
    "The do\xadg sees a ﬁsh.a cow sees a hen! • 狗。猫。",
]
