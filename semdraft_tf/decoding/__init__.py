"""Stream layouts and beam search, in `keras.ops`.

Shapes use these letters: B sentences in the batch, K hypotheses in the beam, N entries in the
n-best list, T tokens in the longest output, and Q decoder queries per sentence (K, or 2K with two
streams). "rows" counts the queries that a `Packing` keeps.
"""
