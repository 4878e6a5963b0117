"""A finite automaton over token ids that accepts only valid, visible UTF-8 text.

A vocabulary spells a character without a piece as two to four byte tokens. A search follows this
automaton so that it neither starts such a character without finishing it, nor writes stray bytes.
A stream that writes right to left meets those bytes in reverse, and has states of its own.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_CONTINUATION = range(0x80, 0xC0)
# The well-formed sequences of more than one byte: table 3-7 of the Unicode Standard.
_BYTE_SEQUENCES = (
    (range(0xC2, 0xE0), _CONTINUATION),
    (range(0xE0, 0xE1), range(0xA0, 0xC0), _CONTINUATION),
    (range(0xE1, 0xED), _CONTINUATION, _CONTINUATION),
    (range(0xED, 0xEE), range(0x80, 0xA0), _CONTINUATION),
    (range(0xEE, 0xF0), _CONTINUATION, _CONTINUATION),
    (range(0xF0, 0xF1), range(0x90, 0xC0), _CONTINUATION, _CONTINUATION),
    (range(0xF1, 0xF4), _CONTINUATION, _CONTINUATION, _CONTINUATION),
    (range(0xF4, 0xF5), range(0x80, 0x90), _CONTINUATION, _CONTINUATION),
)
MAX_CHARACTER_BYTES = 4

# The input symbols. Those from 0x80 to 0xFF are the byte tokens.
CONTROL, BLANK, TEXT = range(3)
SYMBOL_COUNT = 0x100


class _State(NamedTuple):
    is_reversed: bool
    is_visible: bool = False  # whether the text has anything but spaces
    has_trailing_space: bool = False
    remainders: frozenset[tuple[range, ...]] = frozenset()  # the ways to finish its last character


def _compute_next_state(state: _State, symbol: int) -> _State | None:
    """None if `symbol` is not allowed in `state`."""
    if symbol < 0x80:
        if state.remainders or symbol not in (BLANK, TEXT):
            return None
        # Written in reverse, a sentence ends with the space before its first word.
        is_trailing = symbol == BLANK and not state.is_reversed
        return _State(state.is_reversed, state.is_visible or symbol == TEXT, is_trailing)
    direction = -1 if state.is_reversed else 1
    sequences = state.remainders or [sequence[::direction] for sequence in _BYTE_SEQUENCES]
    if not (remainders := {sequence[1:] for sequence in sequences if symbol in sequence[0]}):
        return None
    return _State(state.is_reversed, True, False, frozenset(remainders - {()}))


def _is_valid_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


class Utf8Automaton:
    """The tables of the automaton. State 0 starts a forward stream, and state 1 a reversed one.

    Attributes:
        transitions: [states, symbols], the next state. A symbol that is not allowed, such as that
            of a control token, leaves the state as it is.
        token_counts: [states, symbols], the fewest tokens that write the symbol and finish its
            character; above `MAX_CHARACTER_BYTES` if the symbol is not allowed.
        can_end: [states], whether a stream that holds a whole sentence may end.
        can_join: [states, states], whether a forward and a reversed stream make one sentence.
    """

    def __init__(self) -> None:
        states = [_State(is_reversed=False), _State(is_reversed=True)]
        # For each state, one example of the bytes of its unfinished character.
        pending_bytes = [b"", b""]
        transitions, token_counts = [], []
        for index, state in enumerate(states):  # `states` grows as they are reached
            for symbol in range(SYMBOL_COUNT):
                if (next_state := _compute_next_state(state, symbol)) is None:
                    transitions.append(index)
                    token_counts.append(MAX_CHARACTER_BYTES + 1)
                    continue
                if next_state not in states:
                    states.append(next_state)
                    written = pending_bytes[index] + bytes([symbol])
                    pending_bytes.append(written if next_state.remainders else b"")
                transitions.append(states.index(next_state))
                token_counts.append(1 + min(map(len, next_state.remainders), default=0))
        self.transitions = np.reshape(transitions, (len(states), SYMBOL_COUNT))
        self.token_counts = np.reshape(token_counts, (len(states), SYMBOL_COUNT))
        is_visible = np.array([state.is_visible for state in states])
        is_open = [bool(state.remainders) or state.has_trailing_space for state in states]
        self.can_end = is_visible & ~np.array(is_open)
        self.can_join = (is_visible[:, None] | is_visible) & np.array(
            [
                [_is_valid_utf8(head + tail[::-1]) for tail in pending_bytes]
                for head in pending_bytes
            ]
        )


get_automaton = functools.cache(Utf8Automaton)


def classify_tokens(piece_bytes: Sequence[bytes]) -> list[int]:
    """The automaton's symbol for each token. `piece_bytes` is as in `Vocabulary.piece_bytes`."""

    def classify_token(spelling: bytes) -> int:
        if len(spelling) == 1 and spelling[0] >= 0x80:
            return spelling[0]
        return TEXT if spelling.strip(b" ") else BLANK if spelling else CONTROL

    return list(map(classify_token, piece_bytes))
