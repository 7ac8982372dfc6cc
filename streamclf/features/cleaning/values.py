"""Reading a sentence of boilerplate after all, if a number, an address or a name in it tells the class."""

from numpy import uint64

from streamclf.features.cleaning.boilerplate import SentenceCounts, tells_the_class
from streamclf.features.cleaning.letters import is_capital, is_letter
from streamclf.features.cleaning.lines import FRAME
from streamclf.features.cleaning.sentences import END, FLAGS, HAS_VALUES, START, WORDS, ZONE, Sentences
from streamclf.kernels.arithmetic import MULTIPLIER, mix64
from streamclf.kernels.jit import Array, integer, subroutine
from streamclf.kernels.packed import byte, is_digit


@subroutine
def keep_telling_values(
    counts: SentenceCounts, sentences: Sentences, i: int, repeats: Array, values: Array
) -> int:
    """Set `repeats` to 0 for such sentences of text i. Write the keys of its values, and count them.

    A value is a word with a digit, an `@` or a capital. Its key depends on its sentence's.
    """
    n = integer(0)
    for j in range(sentences.indptr[i], sentences.indptr[i + 1]):
        row = sentences.table[j]
        if not (repeats[j] and row[FLAGS] & HAS_VALUES and row[WORDS] and row[ZONE] != FRAME):
            continue
        key, is_value = sentences.keys[j], False
        for at in range(row[START], row[END] + 1):
            code = byte(sentences.utf8, at) if at < row[END] else 0x20
            if is_letter(code) or is_digit(code) or code == 0x40 or code >= 0x80:
                is_value = is_value or code <= 0x40 or (at > row[START] and is_capital(sentences.utf8, at))
                key = key * MULTIPLIER + uint64(code | 0x20)
            elif code <= 0x20:
                if is_value and n < len(values):
                    values[n] = mix64(key)
                    repeats[j] *= not tells_the_class(counts, values[n])
                    n += 1
                key, is_value = sentences.keys[j], False
    return n
