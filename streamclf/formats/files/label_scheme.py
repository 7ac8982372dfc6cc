"""How a whole file writes its labels. One cell cannot tell `C#` from `billing#shipping`, but all can."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from streamclf.cells import count_words
from streamclf.errors import BadInput
from streamclf.examples import Label, class_key, clean_label
from streamclf.formats.files.cell_parsing import without_point
from streamclf.formats.files.label_forms import parse_bare_list
from streamclf.formats.files.remarks import Remarks, listed
from streamclf.formats.files.rows import ReadOptions, column_key
from streamclf.wording import counted

_Cell = str | tuple[str, ...]

# Past this many distinct cells, or characters in them, new ones do not change how the file is read.
_MAX_DISTINCT, _MAX_CHARS = 100_000, 20_000_000
_USUAL_SEPARATORS = re.compile("[,;|]")
# A # or a + that ends a name belongs to it, as in C# and C++.
_SEPARATORS = {
    **{mark: re.compile(re.escape(mark)) for mark in (";", "|", ",", "\t", "\n")},
    "#": re.compile(r"(?<=.)#(?!#|$)"),
    "+": re.compile(r"(?<=.)\+(?!\+|$)"),
}
# These also join the words of one name, so they never split a cell unasked.
_DOUBTFUL_SEPARATORS = ("/", "&", " ")
# Trackers and service desks put spaces between the values in these columns.
_TAG_COLUMNS = frozenset({"labels", "tags"})
_NOT_CLASSES = {
    "dates or times": re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}([ T].*)?|\d\d?:\d\d.*"),
    "measurements": re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?|\d+", re.IGNORECASE),
    "ids or addresses": re.compile(r"[A-Z][A-Z0-9]*-\d+|[0-9a-fA-F-]{16,}|\S+@\S+\.\w+|https?://\S+"),
}
# Fewer values than this may be classes with one example each, whatever they look like.
_ENOUGH_ROWS = 8
_MOST_WORDS_IN_A_CLASS = 4
_RARE_SHARE = 0.01
_BITS = {"0": False, "1": True, "false": False, "true": True}
_LITERAL = "--literal-labels"


class LabelScheme:
    """Sees all of a file's label cells, and then turns each into a label. The file's reader uses it."""

    def __init__(self, options: ReadOptions, remarks: Remarks) -> None:
        self._options = options
        self._remarks = remarks
        self._counts: Counter[_Cell] = Counter()
        self._chars = 0
        self._separator = re.compile(re.escape(options.label_separator)) if options.label_separator else None
        # This maps each cell that is made of other labels to them.
        self._joined: dict[str, tuple[str, ...]] = {}
        self._has_bare_lists = self._is_one_hot = False
        # An export's labels are as the fleet has them.
        self._is_export = False
        self._multi_label = bool(options.label_separator)
        self.label = lru_cache(_MAX_DISTINCT)(self._label)

    def add(self, cells: Sequence[_Cell], *, is_export: bool) -> None:
        self._is_export |= is_export
        if not self._is_full:
            self._chars += sum(len("".join(cell)) for cell in set(cells).difference(self._counts))
            self._counts.update(cells)

    @property
    def _is_full(self) -> bool:
        return len(self._counts) >= _MAX_DISTINCT or self._chars >= _MAX_CHARS

    def decide(self, columns: Sequence[str]) -> None:
        """Choose how the cells of these columns are read. Raise BadInput where that would be a guess."""
        if self._is_export:
            return
        texts = [cell for cell in self._counts if isinstance(cell, str)]
        if not self._options.literal_labels:
            self._refuse_other_data(texts, columns)
            self._has_bare_lists = self._are_bare_lists(texts)
            if self._has_bare_lists:
                texts = [text for text in texts if parse_bare_list(text) is None]
            if not self._separator:
                self._find_separator(texts, set(map(column_key, columns)))
            self._is_one_hot = self._are_one_hot()
        self._multi_label = self._multi_label or self._is_multi_label(len(texts))

    def _is_multi_label(self, n_texts: int) -> bool:
        """Return whether any row has other than one label. Single labels get the more accurate model."""
        lengths = {cell: len(set(map(class_key, self._names(cell)))) for cell in self._counts}
        if set(lengths.values()) == {0, 1}:
            empty = sum(self._counts[cell] for cell, length in lengths.items() if not length)
            self._remarks.say(
                f"an empty list is read as none of the classes in {counted(empty, 'row')}; "
                "if those are only not labelled yet, leave their labels out"
            )
        several = [cell for cell, length in lengths.items() if length > 1]
        if 0 < (rows := sum(self._counts[cell] for cell in several)) < _RARE_SHARE * self._counts.total():
            self._remarks.say(
                f"it is read as multi-label because of only {counted(rows, 'row')}, "
                f"with labels such as {listed(self._names(several[0]))}"
            )
        is_unfinished = self._is_full and len(self._counts) > n_texts
        return is_unfinished or any(length != 1 for length in lengths.values())

    def _label(self, cell: _Cell) -> Label:
        if self._is_export:
            return clean_label(cell)
        names = clean_label(self._names(cell))
        return names if self._multi_label or len(names) != 1 else names[0]

    def _names(self, cell: _Cell) -> tuple[str, ...]:
        if isinstance(cell, str):
            bare = parse_bare_list(cell) if self._has_bare_lists else None
            if bare is not None:
                cell = bare
            else:
                cell = _split(cell, self._separator) if self._separator else self._joined.get(cell, (cell,))
        if self._is_one_hot:
            return tuple(str(position) for position, bit in enumerate(cell) if _BITS.get(bit.lower()))
        return cell

    def _alone(self) -> set[str]:
        """Return the keys of the names that are known to be classes, without splitting any cell."""
        names = (name for cell in self._counts for name in ((cell,) if isinstance(cell, str) else cell))
        return {*map(class_key, names), *map(class_key, self._options.known_classes)}

    def _are_bare_lists(self, texts: list[str]) -> bool:
        """Return whether brackets mark lists here. One class such as `[deleted]` keeps its brackets."""
        lists = [names for text in texts if (names := parse_bare_list(text)) is not None]
        alone = self._alone()
        return len(lists) == len(texts) or any(len(one) != 1 or class_key(one[0]) in alone for one in lists)

    def _find_separator(self, texts: list[str], columns: set[str]) -> None:
        """Find the cells that are lists. An unusual separator needs each part to be a label alone."""
        if "labels" in columns and any(map(_USUAL_SEPARATORS.search, texts)):
            self._separator = _USUAL_SEPARATORS
            return
        alone, known = self._alone(), set(map(class_key, self._options.known_classes))
        texts = [text for text in texts if class_key(text) not in known]
        separators = _SEPARATORS | ({" ": re.compile(" ")} if columns & _TAG_COLUMNS else {})
        for mark in dict.fromkeys([*separators, *_DOUBTFUL_SEPARATORS]):
            pattern = separators.get(mark) or re.compile(mark)
            parts = {
                text: _split(text, pattern) for text in texts if mark in text and text not in self._joined
            }
            found = {
                text: [class_key(n) in alone for n in names] for text, names in parts.items() if names[1:]
            }
            lists = [text for text, are_alone in found.items() if all(are_alone)]
            split = f"pass --label-separator {_quoted(mark)}"
            if not lists or mark not in separators:
                # Cells that share a part may be lists, or paths such as Hardware|Printer.
                shared = mark in _SEPARATORS and _share_a_part([parts[text] for text in found])
                if suspects := lists or (list(found) if shared else []):
                    self._remarks.say(f"{listed(suspects[:1])} is read as one class; for several, {split}")
                continue
            example = listed(lists[:1])
            if doubtful := [text for text, are_alone in found.items() if any(are_alone) != all(are_alone)]:
                raise BadInput(
                    f"{example} is a list of labels, but {listed(doubtful, 3)} may be one class or several; "
                    f"{split} to split every cell, or {_LITERAL} to split none"
                )
            self._joined |= {text: parts[text] for text in lists}
            remark = f"cells such as {example} are read as several labels, unless you pass {_LITERAL}"
            if whole := [text for text in found if text not in self._joined]:
                remark += f"; to split {listed(whole, 3)} too, {split}"
            self._remarks.say(remark)

    def _are_one_hot(self) -> bool:
        """Return whether each row has a 0 or a 1 for every class, which is not a list of class numbers."""
        lists = [self._names(cell) for cell in self._counts]
        widths = set(map(len, lists))
        if (
            len(widths) != 1
            or min(widths) < 2
            or not all(bit.lower() in _BITS for one in lists for bit in one)
        ):
            return False
        self._remarks.say(
            f"lists of 0 and 1 are read as one-hot, so the classes are the positions 0 to {min(widths) - 1}"
        )
        return True

    def _refuse_other_data(self, texts: list[str], columns: Sequence[str]) -> None:
        """Refuse a column whose values hardly repeat, and look like anything but the names of classes."""
        if len(texts) < max(_ENOUGH_ROWS, 0.8 * self._counts.total()):
            return
        sample = texts[:1000]
        kinds = [
            kind for kind, form in _NOT_CLASSES.items() if all(form.fullmatch(one[:200]) for one in sample)
        ]
        if all(map(str.isdigit, sample)):
            kinds = ["ids or numbers"]
        is_wordy = sum(map(count_words, sample)) > _MOST_WORDS_IN_A_CLASS * len(sample)
        if is_wordy and not self._separator and not all(map(parse_bare_list, sample)):
            parts = [part for text in sample for part in _split(text, _USUAL_SEPARATORS)]
            kinds += ["free text"] * (2 * len(set(parts)) > len(parts))
        if kinds:
            raise BadInput(
                f"column {listed(columns[:1])} holds {kinds[0]} and not classes: "
                f"{len(texts):,} different values such as {listed(texts[:1])}; "
                f"name the right one with --label-column, or pass {_LITERAL}"
            )


def _split(text: str, separator: re.Pattern[str]) -> tuple[str, ...]:
    return tuple(without_point(name.strip()) for name in separator.split(text) if name.strip())


def _share_a_part(lists: list[tuple[str, ...]]) -> bool:
    names = [name for names in lists for name in set(names)]
    return len(set(names)) < len(names)


def _quoted(mark: str) -> str:
    """Return a separator as it is typed in a shell."""
    return repr(mark) if mark.isprintable() else f"${mark!r}"
