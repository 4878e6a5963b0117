"""The special token ids, which are the same in every vocabulary. Text never encodes to them."""

PAD = 0
UNKNOWN = 1
END = 2
MASK = 3
START = 4
SECOND_START = 5  # starts a right-to-left stream, or the stream of the second target
NULL = 6  # pads the shorter half of a sentence that is decoded from both ends
DELAY = 7  # emitted by a delayed stream during its first `wait` steps

# The SentencePiece pieces of the ids from MASK to DELAY. Every stored vocabulary contains them.
CONTROL_PIECES = ("<mask>", "<start>", "<spare1>", "<spare2>", "<spare3>")
FIRST_TEXT_ID = MASK + len(CONTROL_PIECES)
