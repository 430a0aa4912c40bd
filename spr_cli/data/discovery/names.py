"""What the usual names say about an array or a column."""

import re
from collections.abc import Container, Sequence
from enum import IntEnum
from functools import lru_cache

from spr_cli.targets.target import WANTED


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


CLASS_NAMES = ("class_names", "label_names", "target_names", "classnames", "classes", "categories", "tag_names")
FEATURES = _set(
    "feature features feat feats fea embedding embeddings embed embeds emb embs x xs vector vectors vec vecs "
    "representation representations reps activations latent latents encodings descriptors"
)
MAYBE_FEATURES = _set("data input inputs z hidden output outputs pooler values train matrix")
LABELS = _set("label labels lbl lbls target targets y ys class gnd")
MAYBE_LABELS = _set(
    "classes category categories tag species breed digit intent celltype sentiment annotation annotations noisy"
)
NOT_LABELS = _set("is mask weight weights num count counts size source annotator author by status quality issue")
TRUTH = _set("true truth clean gold gt groundtruth actual correct verified")
IDS = _set(
    "id ids idx index indices indexes key keys uid uuid guid row rows unnamed path paths filepath filepaths file files "
    "filename filenames fname fnames url urls uri barcode barcodes"
)
MAYBE_IDS = _set("name names image images img sample samples")
IMAGES = _set("image images img photo picture path paths filepath file filename")
TEXTS = _set("text texts sentence sentences")
GROUPS = _set("group groups patient subject speaker user donor")
GUESSES = _set(
    "pred preds predicted prediction predictions hat suggested logit logits prob probs proba probabilities "
    "score scores confidence"
)
BOOKKEEPING = _set(
    "split splits fold folds group groups batch weight weights mask count counts time timestamp date epoch "
    "selected noise num map mapping source"
)
CODES = _set("zip zipcode postcode postal plz code fips")
OTHER_LABELS = _set("true truth gold pred preds predicted prediction suggested noisy annotator annotation rater")
IDENTIFIER = "names or identifiers"
OWN = _set("given_label label_source p_clean selected")  # the columns that spr fix adds
SPLITS = {"train": "train", "training": "train", "test": "test", "val": "val", "valid": "val", "validation": "val"}
OTHER_SPLITS = _set("testing dev eval evaluation holdout heldout")
ABOUT = _set("name names text str mean std")  # label_text and feature_names describe the array, and are not it


class Match(IntEnum):
    """How well a name suits a role, such as the labels."""

    NO = 0
    SHAPE = 1
    MAYBE = 2
    USUAL = 3


@lru_cache(maxsize=1 << 16)
def words(name: str) -> frozenset[str]:
    """The words of X_train, trainLabels or Class ID, without numbers."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    found = re.findall(r"[^\W\d_]+", spaced)
    split = [re.fullmatch(r"(x|y)(train|test|val|tr|te)|(train|test|val)(x|y|data|labels?)", word) for word in found]
    return frozenset(found).union(*(filter(None, match.groups()) for match in split if match))


def qualifiers(name: str) -> frozenset[str]:
    """What sets X_train and y_train apart from X_test and y_test."""
    return words(name) - FEATURES - MAYBE_FEATURES - LABELS | words(name) & {"train"}


def in_other_splits(one: str, other: str) -> bool:
    """Whether two arrays are of different rows, as X_test and y_train are."""
    first, second = ({SPLITS[word] for word in words(name) if word in SPLITS} for name in (one, other))
    return bool(first and second) and first.isdisjoint(second)


def are_splits(folders: Sequence[str]) -> bool:
    """As seg_train and seg_test are. Among many classes, a bullet train and a test tube are not."""
    found = [words(name) & {*SPLITS, *OTHER_SPLITS} for name in folders]
    return len(set().union(*found)) > 1 and 3 * sum(map(bool, found)) >= len(found)


def is_coordinate(name: str, vectors: Container[str]) -> bool:
    """Whether a y is half of a position, as bbox_y is beside bbox_x."""
    return "y" in words(name) and name.translate(str.maketrans("yY", "xX")) in vectors


def as_features(name: str) -> Match:
    found = words(name)
    if found & FEATURES and not found & (ABOUT - {"text"} | IDS):
        return Match.SHAPE if found & {"label", "labels"} else Match.USUAL  # label_embeddings are not those of the rows
    if found & (LABELS | TRUTH | IDS):
        return Match.NO
    return Match.MAYBE if found & MAYBE_FEATURES else Match.SHAPE


def as_labels(name: str) -> Match:
    found = words(name)
    if found & (TRUTH | GUESSES):
        return Match.NO
    if found & (LABELS | {"tags"} if WANTED.get().kind == "tags" else LABELS) and not found & (FEATURES | NOT_LABELS):
        return Match.MAYBE if found & ABOUT or name == "given_label" else Match.USUAL
    if (found & MAYBE_LABELS and not found & NOT_LABELS) or found in ({"type"}, {"cell", "type"}, {"cat", "id"}):
        return Match.MAYBE
    flag = "is" in found and found & {"noisy", *SPLITS}  # is_train says something of a row; is_spam may be its label
    return Match.NO if flag or found & (IDS | BOOKKEEPING | FEATURES) else Match.SHAPE


def as_truth(name: str) -> Match:
    found = words(name)
    if name in OWN:
        return Match.NO
    if found & TRUTH and not found & {"is", "mask"}:
        return Match.USUAL
    return Match.NO if "noisy" in found else min(as_labels(name), Match.MAYBE if found & LABELS else Match.SHAPE)


def as_ids(name: str) -> Match:
    found = words(name)
    if found & (LABELS | TRUTH | FEATURES):
        return Match.NO
    if found & (IDS - {"unnamed", "row", "rows", "index", "idx"}):
        return Match.USUAL
    return Match.MAYBE if found & (MAYBE_IDS | IDS - {"unnamed"}) else Match.SHAPE


def as_indices(name: str) -> Match:
    found = words(name)
    return Match.USUAL if found & {"indices", "index", "idx", "row", "rows"} else Match.SHAPE if name else Match.NO


def as_groups(name: str) -> Match:
    found = words(name)
    if found & GROUPS:
        return Match.USUAL
    return Match.NO if found & (LABELS | TRUTH) else Match.SHAPE


def as_texts(name: str) -> Match:
    return Match.USUAL if name.lower() in TEXTS else Match.NO  # label_text would give the label away


def as_images(name: str) -> Match:
    return Match.USUAL if words(name) & IMAGES and words(name) <= IMAGES | {"name", "bytes"} else Match.NO


def is_known(name: str) -> bool:
    """Whether a line of text that holds this is likely a header."""
    found = words(name)
    usual = LABELS | TRUTH | IDS | MAYBE_IDS | GROUPS | {"noisy", "given", "category", "ground"}
    return bool(found) and found <= usual and not any(map(str.isdigit, name))


def is_beside_features(name: str) -> bool:
    """Whether a column of numbers is about a row rather than a measurement of it."""
    found = words(name)
    if not found:
        return not name.strip()
    strict = LABELS - {"y"} | {"id", "ids", "idx", "unnamed", "truth", "gt", "split", "fold"}
    return (
        name in OWN
        or bool(found & strict)
        or found <= IDS | TRUTH | GUESSES | {"y", "level", "group", "ground", "noisy"}
    )


def why_no_feature(name: str, numeric: bool) -> str | None:
    """Why a table's column is left out, if its name is the reason."""
    found = words(name)
    if not is_beside_features(name) and (numeric or not found & OTHER_LABELS):
        return None
    if found & {"split", "fold", "group"}:
        return "named like a split"
    return "named like an identifier" if found & IDS or not found else "named like a label or a prediction"


def natural(name: str) -> list[tuple[int, int, str]]:
    """A key for the order in which -2 comes before 1, and class2 before class10."""
    if re.fullmatch(r"[+-]?[0-9]{1,40}", name):
        return [(0, int(name), name)]
    parts = re.split(r"([0-9]{1,40})", name.casefold())
    return [(0, int(part), "") if k % 2 else (1, 0, part) for k, part in enumerate(parts) if part] + [(-1, 0, name)]
