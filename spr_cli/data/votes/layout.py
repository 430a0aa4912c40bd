"""Which arrays of a file are the votes, who cast them, and which rows they are for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from spr_cli.core.errors import InputError
from spr_cli.data.discovery import names
from spr_cli.data.formats.container import Entry, listing
from spr_cli.data.labels.values import as_text
from spr_cli.data.votes.nesting import NESTED, is_listed


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


WHO = _set(
    "annotator worker rater labeller labeler coder judge voter user rule lf "
    "username userid workerid performer contributor participant assessor reviewer"
)
WHAT = _set("label vote answer class annotation response rating choice category")
ROW = _set("row index idx")
ITEM = _set("task item example sample")
SUFFIXES = _set("id name")
TOOLS_OWN = _set("annotation assignment session response view suite project server")  # as in AssignmentId
NOTES = _set(
    "text comment comments note notes split fold batch time timestamp date at seconds duration weight "
    "total status cancelled"
)
ABOUT_VOTES = _set("majority consensus agreement confidence")  # even beside a number, or the word rater
ROLES = ("id", "row", "annotator", "label", "counts")
GIVEN = re.compile(r"(input|data|meta|metadata|fields)[.:](?=.)", re.IGNORECASE)  # what the tool was given to show
ANSWERED = re.compile(r"(answer|output)[.:].", re.IGNORECASE)  # Mechanical Turk and Toloka
STATUS = re.compile(r"assignment.?status|(.*\.)?was_cancelled", re.IGNORECASE)
LEAST_KAPPA = 0.2  # two columns that agree so far beyond chance both hold votes


@dataclass(frozen=True)
class Layout:
    """Long, with an `annotator` column and one of `labels`; or wide, with an annotator for each column of `labels`."""

    labels: list[Entry]
    annotator: Entry | None = None
    row: Entry | None = None
    id: Entry | None = None
    guessed: bool = False  # every other column was taken for an annotator
    stated: bool = False  # the user said that these are votes, however they look
    counts: bool = False  # each column of `labels` is a class, and says how many chose it
    status: Entry | None = None  # says which lines were rejected or skipped
    unused: Sequence[Entry] = ()  # of a wide table, its notes; of a long one, other columns that may be the answers


def key_name(entry: Entry) -> str:
    """What the data would call a column such as Input.sku."""
    return GIVEN.sub("", entry.leaf, count=1) if GIVEN.match(entry.leaf) else entry.leaf


def find_layout(
    file: str, entries: Sequence[Entry], name: str | None, beside_features: bool, id_names: Sequence[str] = ()
) -> Layout:
    """`name` is an array, a group, or columns such as `ann_*`, `a,b,c` or `annotator=who,label=mood`.

    Votes beside the features need no key. `id_names` are what the data calls its identifiers, the surest first.
    """
    entries = [entry for entry in entries if entry.shape and entry.layout != "class names"]
    chosen, roles = _named(file, entries, name) if name else ([], {})
    if not name and (tables := [e for e in entries if e.leaf.lower() == "votes" and not e.vector]):
        chosen = tables
    stated = roles.get("label") or roles.get("counts") or []
    taken = [entry for found in roles.values() for entry in found]
    pool, rest = [e for e in chosen or entries if e not in taken], [e for e in entries if e not in taken]

    def keyed(layout: Layout, columns: Sequence[Entry]) -> Layout:
        row, id_ = (_one(file, roles[role], role) if role in roles else None for role in ("row", "id"))
        if not row and not id_:
            row, id_ = _keys(file, [entry for entry in columns if entry in pool], id_names, bool(chosen))
        if not row and not id_ and not beside_features:
            row, id_ = _keys(file, columns, id_names, False)
        return replace(layout, row=row, id=id_)

    keys = [entry for entry in rest if _is_key(entry, id_names)]
    plain = [entry for entry in pool if entry not in keys]
    answers = stated or plain
    # One column of answers may be all that was named of a long table.
    who = roles.get("annotator") or _annotators(pool, answers)
    if not who and len(answers) == 1 and (is_listed(answers[0]) or not beside_features):
        who = [e for e in _annotators(rest, answers) if e.length == answers[0].length and e.group == answers[0].group]
    if who and "counts" not in roles and (len(stated) < 2 or "annotator" in roles):
        sure = bool(chosen or stated or "annotator" in roles)
        if layout := _long(file, who, [entry for entry in answers if entry not in who], entries, sure):
            parent = _parent(who[0]) if _is_inner(who[0]) else ""
            outer = [e for e in keys if e not in (*who, *layout.labels) and not (parent and _is_under(e, parent))]
            layout = keyed(replace(layout, stated=bool(stated)), outer)
            if not layout.row and not layout.id and not beside_features and not is_listed(who[0]):
                text = (
                    "{file} has annotators and labels, but no column named row or id to say which row each line is "
                    "for. Rename that column, or name it, as in {file}:id=NAME."
                )
                raise InputError.of("votes_without_rows", text, file=file)
            return layout
    if beside_features and not (chosen or stated):
        text = "Say where the votes are in {file}, as in {option.votes::NAME}; it holds {arrays}."
        raise InputError.of("votes_not_named", text, file=file, arrays=listing(entries))
    if stated:
        layout = Layout([e for e in stated if not _is_key(e, id_names)], stated=True, counts="counts" in roles)
    else:
        layout = Layout(pool if beside_features else plain) if chosen else _guessed(file, plain)
        counted = all(names.words(entry.leaf) & {"count", "counts", "counter"} for entry in layout.labels)
        layout = replace(layout, counts=counted)
    if not layout.labels or (len(layout.labels) > 1 and any(map(is_listed, layout.labels)) and not beside_features):
        text = "It is not clear which arrays of {file} are the votes; it holds {arrays}. Name them, as in {file}:NAME."
        raise InputError.of("votes_not_named", text, file=file, arrays=listing(entries))
    near = [key for key in keys if key.group in {entry.group for entry in (*layout.labels, *chosen)}]
    return layout if beside_features else keyed(layout, near)


def _long(file: str, who: list[Entry], answers: Sequence[Entry], entries: Sequence[Entry], sure: bool) -> Layout | None:
    """None if the column that is named like an annotator holds one annotator's votes. `sure`: the user named some."""
    if len(answers) > 1 or not sure:
        answers = [entry for entry in answers if not (_is_truth(entry) or GIVEN.match(entry.leaf))]
    if len(who) > 1 and len(answers) == 1:  # Argilla lists the users of each question
        who = [entry for entry in who if _parent(entry) in (answers[0].name, _parent(answers[0]))] or who
    inner = [entry for entry in entries if _is_inner(who[0]) and _is_under(entry, _parent(who[0]))]
    answers = [entry for entry in answers if entry in inner] or answers
    said = [entry for entry in answers if not _is_note(entry) and entry.dtype.kind != "f"]
    prodigy = any(entry.name == "_task_hash" for entry in entries)  # its `answer` accepts or rejects a whole line
    usual = (
        [entry for entry in answers if prodigy and entry.name == "accept"]
        or [entry for entry in answers if ANSWERED.match(entry.leaf) and not _is_note(entry)]
        or [entry for entry in answers if _is_called(entry, WHAT, plural=True) and not _is_tools_own(entry)]
    )
    if not usual and (not answers or any(_agree(who[0], entry) for entry in answers[:8])):
        return None
    hinted = [entry for entry in said if _singular(names.words(_tail(entry))) & (WHAT | {"value"})]
    label = _one(file, usual or hinted or said or answers, "label")
    marks = [entry for entry in inner if _tail(entry) == "status"]
    marks += [e for e in inner or entries if STATUS.fullmatch(e.leaf) or (prodigy and e.name == "answer")]
    status = next((entry for entry in marks if entry != label), None)
    others = [entry for entry in said if entry not in (label, status) and not (sure or inner)]
    return Layout([label], _one(file, who, "annotator"), status=status, unused=others)


def _guessed(file: str, entries: Sequence[Entry]) -> Layout:
    """The columns of a wide table: one that lists the votes, or else all but the notes."""
    entries = [entry for entry in entries if not _is_truth(entry)]
    words = {entry.name: _singular(names.words(_tail(entry))) for entry in entries}
    if len(lists := [entry for entry in entries if is_listed(entry) and words[entry.name] & WHAT]) == 1:
        return Layout(lists)
    notes = [entry for entry in entries if _is_note(entry)]
    labels = [entry for entry in entries if entry not in notes]
    people = [entry for entry in labels if words[entry.name] & WHO and not words[entry.name] & WHAT]
    if len(people) == sum(bool(words[entry.name] & WHAT) for entry in labels) == len(labels) / 2 > 1:
        text = (
            "{file} seems to name annotators in some columns, such as {column!r}, and their votes in others. Write a "
            "line for each vote, with id, annotator and label, or list the votes' columns, as in '{file}:label_*'."
        )
        raise InputError.of("not_votes", text, file=file, column=people[0].name)
    if len(labels) == 1 and labels[0].vector and _is_called(labels[0], WHO):
        text = "{file} has annotators in {column!r}, but no answers were found; name them, as in {file}:label=NAME."
        raise InputError.of("votes_not_named", text, file=file, column=labels[0].name)
    return Layout(labels, guessed=True, unused=notes) if labels else Layout(entries, guessed=True)


def _annotators(entries: Sequence[Entry], answers: Sequence[Entry]) -> list[Entry]:
    """A list names annotators only beside a list of their answers. Alone, it holds their votes."""

    def suits(entry: Entry) -> bool:
        called = _is_called(entry, WHO, plural=_is_inner(entry)) or _tail(entry).startswith("completed_by")
        lists = (each for each in answers if each != entry and is_listed(each))
        return called and (not is_listed(entry) or any(each.length == entry.length for each in lists))

    return list(filter(suits, entries))


def _agree(one: Entry, other: Entry) -> bool:
    if is_listed(one) or is_listed(other):
        return False
    heads = (map(as_text, next(entry.as_column().values())[:4096].tolist()) for entry in (one, other))
    pairs = [pair for pair in zip(*heads, strict=False) if all(pair)]
    firsts, seconds = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    chance = sum(count * seconds[value] for value, count in firsts.items()) / max(len(pairs), 1)
    return sum(a == b for a, b in pairs) - chance > max(LEAST_KAPPA * (len(pairs) - chance), 3 * chance**0.5)


def _named(file: str, entries: Sequence[Entry], name: str) -> tuple[list[Entry], dict[str, list[Entry]]]:
    """The columns that are only listed, and those that are given a role. A role holds until the next one."""
    path, role = name.strip("/"), ""
    if found := [e for e in entries if _is_under(e, path)] or [e for e in entries if e.group == path]:
        exact = [entry for entry in found if entry.name == path and not is_listed(entry)]
        return exact or found, {}
    roles: dict[str, list[Entry]] = {}
    for pattern in map(str.strip, path.split(",")):
        if pattern.partition("=")[0] in ROLES and "=" in pattern:
            role, pattern = pattern.split("=", 1)
        elif role not in ("label", "counts"):
            role = ""
        matched = [entry for entry in entries if fnmatchcase(entry.name, pattern.replace("[", "[[]"))]
        if not (matched := matched or [entry for entry in entries if _is_under(entry, pattern)]):
            text = "{file} has no {name!r}; it holds {arrays}. Name some of those."
            raise InputError.of("array_not_found", text, file=file, name=pattern, arrays=listing(entries))
        known = [entry for each in roles.values() for entry in each]
        if fresh := [entry for entry in matched if entry not in known]:
            roles[role] = [*roles.get(role, ()), *fresh]
    return roles.pop("", []), roles


def _is_under(entry: Entry, parent: str) -> bool:
    return f"{entry.name}.".startswith(f"{parent}.") if parent else _is_inner(entry)


def _is_inner(entry: Entry) -> bool:
    return entry.layout == NESTED or is_listed(entry)


def _tail(entry: Entry) -> str:
    """The last part of a name such as ASSIGNMENT:worker_id, or the last two of annotations.user.id."""
    parts = re.split(r"[.:]", entry.leaf)
    return ".".join(parts[-2:] if parts[-1].lower() in SUFFIXES else parts[-1:])


def _parent(entry: Entry) -> str:
    return entry.name[: -len(_tail(entry)) - 1]


def _singular(words: frozenset[str]) -> frozenset[str]:
    return frozenset(word.removesuffix("s") if word[:-1] in WHO | WHAT | SUFFIXES else word for word in words)


def _is_called(entry: Entry, words: frozenset[str], plural: bool = False) -> bool:
    """`worker` and `worker_id` name a role. `worker_1` is one annotator of a wide table."""
    found = _singular(names.words(_tail(entry))) if plural else names.words(_tail(entry))
    return bool(found & words) and found <= words | SUFFIXES and not re.search(r"\d", _tail(entry))


def _is_note(entry: Entry) -> bool:
    found = names.words(_tail(entry))
    aside = bool(found & NOTES) and not found & (WHO | WHAT) and not re.search(r"\d", _tail(entry))
    return aside or bool(found & ABOUT_VOTES)


def _is_unnamed(entry: Entry) -> bool:
    """The index of a data frame, as pandas writes it."""
    unnamed = re.fullmatch(r"Unnamed: 0|__index_level_0__", entry.name) or (not entry.name and entry.from_text)
    return bool(unnamed) and not is_listed(entry)


def is_row(entry: Entry) -> bool:
    """Whether it says by its name that it holds row indices."""
    return not is_listed(entry) and _is_called(entry, ROW) and "id" not in names.words(entry.leaf)


def is_id(entry: Entry) -> bool:
    usual = names.as_ids(entry.leaf) == names.Match.USUAL and not names.words(entry.leaf) & WHO
    return not is_listed(entry) and (usual or _is_called(entry, ITEM))


def _is_tools_own(entry: Entry) -> bool:
    return "id" in (found := _singular(names.words(_tail(entry)))) and bool(found & TOOLS_OWN)


def _is_key(entry: Entry, id_names: Sequence[str]) -> bool:
    return _is_unnamed(entry) or is_row(entry) or is_id(entry) or (key_name(entry) in id_names and entry.vector)


def _is_truth(entry: Entry) -> bool:
    return names.as_truth(entry.leaf) == names.Match.USUAL or entry.leaf.startswith("GOLDEN:")


def _keys(file: str, keys: Sequence[Entry], id_names: Sequence[str], named: bool) -> tuple[Entry | None, Entry | None]:
    """The column of row indices and that of identifiers. Beside either, an unnamed index only counts the lines."""
    rows = [entry for entry in keys if is_row(entry)]
    rows = [entry for entry in rows if "row" in names.words(entry.leaf)] or rows
    ids = [entry for entry in keys if not (is_row(entry) or _is_unnamed(entry)) or key_name(entry) in id_names]
    ours = next(filter(None, ([entry for entry in ids if key_name(entry) == name] for name in id_names)), [])
    ids = ours or [entry for entry in ids if named or not _is_tools_own(entry)]
    ids = [entry for entry in ids if GIVEN.match(entry.leaf)] or ids
    if not rows and not ids:
        rows = list(filter(_is_unnamed, keys))
    return _one(file, rows, "row") if rows else None, _one(file, ids, "id") if ids else None


def _one(file: str, found: Sequence[Entry], role: str) -> Entry:
    if len(found) > 1:
        text = (
            "{file} has several columns that could be the {role} of a vote: {columns}. "
            "Keep one, or name it, as in {file}:{role}=NAME."
        )
        raise InputError.of("ambiguous_array", text, file=file, role=role, columns=listing(found))
    return found[0]
