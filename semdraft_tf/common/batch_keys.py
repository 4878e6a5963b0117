"""The keys of a batch dictionary.

Unless noted, a value is [batch, length] token ids: each row ends with `END`, followed by `PAD`.
"""

SOURCE = "source"
TARGET = "target"
SECOND_TARGET = "second_target"
PARTNERS = ("l2r_partner", "r2l_partner")
"""A model's l2r and r2l translations of the source, both stored in left-to-right order."""

MONOLINGUAL = "monolingual"
PAIR = (SOURCE, TARGET)
SEQUENCE_KEYS = (*PAIR, SECOND_TARGET, *PARTNERS, MONOLINGUAL)

# The remaining keys do not hold token ids.
PAIR_INDEX = "pair_index"
"""[batch, 1]: each row's index in its corpus, and 0 in a padding row."""

CORPUS_SIZE = "corpus_size"
"""[batch, 1]: the number of pairs in the corpus, including those that batching drops."""

ORDER_KEYS = (PAIR_INDEX, CORPUS_SIZE)

BATCH_NUMBER = "batch_number"
"""A scalar that seeds the random draws of one of several batches in an update."""
