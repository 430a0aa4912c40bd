"""`images`. Listing and showing them needs no PyTorch, and embedding them does."""

import csv
import io
import os
import shutil
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from model_tools import embeddings_of
from PIL import Image, ImageDraw

import spr_cli

pytestmark = pytest.mark.usefixtures("own_folder")
MISFILED = {("disc", 0): "triangle", ("triangle", 1): "disc"}


def draw_shapes(each=6, folder="photos"):
    """The table of their paths and labels, in the order in which the folder is read."""
    rng, rows = np.random.default_rng(0), []
    for shape in ("disc", "triangle"):
        for number in range(each):
            image, colour = Image.new("RGB", (72, 64), "white"), tuple(rng.integers(200, size=3).tolist())
            circle = rng.integers([26, 26, 12], [38, 38, 24]).tolist()
            ImageDraw.Draw(image).regular_polygon(circle, 3 if shape == "triangle" else 60, fill=colour)
            label = MISFILED.get((shape, number), shape)
            Path(folder, label).mkdir(parents=True, exist_ok=True)
            image.save(path := f"{folder}/{label}/{shape}{number}.png")
            rows.append((label, shape, number, path))
    return pd.DataFrame([(path, label) for label, _, _, path in sorted(rows)], columns=["path", "label"])


def as_hugging_face(table):
    cells = [{"bytes": Path(path).read_bytes(), "path": None} for path in table.path]
    return datasets.Dataset.from_dict({"image": cells, "label": table.label}).cast_column("image", datasets.Image())


def lines(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout)))


def test_a_folder_is_a_table_of_paths_and_labels(spr):
    table = draw_shapes(12)
    shutil.copytree("photos/disc", "photos/disc/.ipynb_checkpoints")
    os.symlink("..", "photos/disc/loop", target_is_directory=True)
    Path("photos/disc/notes.txt").write_text("no image")
    shutil.copy(table.path[0], "photos/unsorted.PNG")
    drawn = spr("audit", "draw", "--images", "./photos/")
    rows = sorted((int(line["row"]), line["id"], line["path"], line["label"]) for line in lines(drawn))
    assert rows == [(row, path, path, label) for row, path, label in table.itertuples()]
    assert "1 file(s) in ./photos/ are left out" in drawn.stderr

    Path("list.txt").write_text(f"{table.path[20]}\n{table.path[3]}\n")
    for words in (["--images", "photos"], ["photos", "--images", "photos"], ["photos", "--images", ":path"]):
        assert spr("export", *words, "--list", "list.txt", "--out", "clean.csv").status == 0
        assert pd.read_csv("clean.csv").equals(table.loc[[3, 20]].reset_index(drop=True))


@pytest.mark.parametrize("folders", ["train test", "monday tuesday", "only", "seg_train/a seg_test/b", "x/x y/y"])
def test_splits_are_not_classes(spr, folders):
    for folder in folders.split():
        draw_shapes(2, f"all/{folder}")
    outcome = spr("select", "--images", "all")
    assert (outcome.status, "look like splits or sources" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(
    ("folders", "refused"),
    [
        ("train_images test_images", True),
        ("train/cat train/dog more", True),
        ("bus car train", False),
        ("ant bee bullet_train cat dog eel test_tube", False),
    ],
)
def test_splits_are_known_by_name(spr, folders, refused):
    for folder in folders.split():
        Path("all", folder).mkdir(parents=True)
        Path("all", folder, "1.png").touch()
    outcome = spr("audit", "draw", "--images", "all")
    assert (outcome.status, "look like splits" in outcome.stderr) == (2 * refused, refused), outcome.stderr


def test_a_table_that_is_written_into_the_folder_changes_nothing(spr):
    table = draw_shapes()
    table.to_parquet("photos/fixed.parquet")
    assert {line["id"] for line in lines(spr("audit", "draw", "--images", "photos"))} == set(table.path)


def test_images_with_no_features_are_told_of_the_option(spr):
    table = draw_shapes()
    table.to_csv("a.csv", index=False)
    as_hugging_face(table).to_parquet("a.parquet")
    assert "--images :path" in spr("select", "a.csv").stderr
    assert "--images :image" in spr("select", "a.parquet").stderr
    assert "no subfolder of images for each class" in spr("select", "--images", "photos/disc").stderr
    assert "no file or folder 'fotos'" in spr("select", "--images", "fotos").stderr


def test_labels_go_with_a_folder_by_path_and_never_by_position(spr):
    table = draw_shapes().assign(label=list("abc") * 4)
    table[::-1].to_csv("mended.csv", index=False)
    drawn = lines(spr("audit", "draw", "--images", "photos", "--labels", "mended.csv"))
    assert {line["id"]: line["label"] for line in drawn} == dict(zip(table.path, table.label, strict=True))
    table[["label"]].to_csv("bare.csv", index=False)
    outcome = spr("select", "--images", "photos", "--labels", "bare.csv")
    assert (outcome.status, "cannot be matched to the images" in outcome.stderr) == (2, True), outcome.stderr
    assert "names other data than mended.csv" in spr("select", "mended.csv", "--images", "photos").stderr


def test_a_folder_without_images(spr):
    Path("photos/cat").mkdir(parents=True)
    assert "photos is a folder with no images" in spr("select", "--images", "photos").stderr


@pytest.mark.parametrize("form", ["hugging face", "its paths", "bytes"])
def test_images_in_a_column_are_shown(spr, form):
    table = draw_shapes()
    if form == "bytes":
        table.assign(image=[Path(path).read_bytes() for path in table.pop("path")]).to_parquet("a.parquet")
    elif form == "its paths":
        table.assign(image=[{"bytes": None, "path": path} for path in table.pop("path")]).to_parquet("a.parquet")
    else:
        as_hugging_face(table).to_parquet("a.parquet")
    page = spr("audit", "draw", "a.parquet", "--show", ":image", "--out", "page.html")
    assert (page.status, "warning" in page.stderr) == (0, False), page.stderr
    assert Path("page.html").read_text("utf-8").count("data:image/png") == len(table)
    cells = {line["image"] for line in lines(spr("audit", "draw", "a.parquet", "--images", ":image"))}
    assert cells == (set(draw_shapes().path) if form == "its paths" else {"(image)"})


def tiny_model(kind, folder="tiny"):
    """With random weights."""
    import torch
    import transformers as t

    torch.manual_seed(0)
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    vision = small | {"image_size": 32, "patch_size": 8}
    if kind == "clip":
        model = t.CLIPModel(t.CLIPConfig(text_config=small | {"vocab_size": 9}, vision_config=vision, projection_dim=8))
    elif kind == "resnet":
        model = t.ResNetModel(t.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1]))
    else:
        model = t.ViTForImageClassification(t.ViTConfig(**vision))
    model.save_pretrained(folder)
    Path(folder, "preprocessor_config.json").write_text('{"image_processor_type": "ViTImageProcessor", "size": 32}')
    return model.eval()


def pixels_of(model, paths):
    from transformers import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(model)([Image.open(path) for path in paths], return_tensors="pt")


@pytest.mark.torch
def test_the_default_model_agrees_with_transformers_and_finds_the_misfiled(spr):
    from transformers import AutoModel

    table, name = draw_shapes(16), "facebook/dinov2-small"
    queue = lines(spr("review", "--images", "photos", "--size", 2))
    assert {line["path"] for line in queue} == {"photos/triangle/disc0.png", "photos/disc/triangle1.png"}
    theirs = AutoModel.from_pretrained(name)(**pixels_of(name, table.path[:2])).pooler_output.detach().numpy()
    assert embeddings_of(images="photos")[:2] == pytest.approx(theirs, abs=1e-4)


@pytest.mark.torch
@pytest.mark.parametrize("kind", ["clip", "resnet", "classifier"])
def test_other_kinds_of_model(kind):
    table, model = draw_shapes(), tiny_model(kind)
    pixels = pixels_of("tiny", table.path)
    if kind == "classifier":  # it has no pooler, and a new one would be random
        theirs = model.vit(**pixels).last_hidden_state[:, 0]
    else:
        theirs = (model.get_image_features if kind == "clip" else model)(**pixels).pooler_output.flatten(1)
    assert embeddings_of(images="photos", model="tiny") == pytest.approx(theirs.detach().numpy(), abs=1e-5)


@pytest.mark.torch
def test_paths_bytes_and_folders_agree_and_share_the_cache(monkeypatch):
    from spr_cli.data.encoders.images import ImageEncoder

    table = draw_shapes(folder="data/photos")
    tiny_model("resnet")
    first = embeddings_of(images="data/photos", model="tiny")
    table.assign(path=table.path.str.removeprefix("data/")).to_csv("data/a.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr(ImageEncoder, "embed", None)
        for source, column in (("data/a.csv", "path"), (table, "path"), (as_hugging_face(table), "image")):
            assert (embeddings_of(source, images=column, model="tiny") == first).all()
    shutil.copy(table.path[1], table.path[0])
    assert (embeddings_of(table, images="path", model="tiny") == first[[1, *range(1, 12)]]).all()


@pytest.mark.torch
def test_bad_images_are_refused_or_left_out(spr):
    table = draw_shapes(20)
    tiny_model("resnet")
    os.truncate(table.path[2], 90)
    os.remove(table.path[5])
    Image.new("RGB", (1, 9000)).save(table.path[7])
    table.to_csv("a.csv", index=False)
    words = ("path", "a.csv", "--images", ":path", "--model", "tiny")
    refused, skipped = spr(*words), spr(*words, "--skip-bad-rows")
    assert (refused.status, "--skip-bad-rows" in refused.stderr) == (2, True)
    assert "starts beside the table" in refused.stderr
    for row, fault in {2: "not readable as an image", 5: "not found", 7: "too narrow"}.items():
        for outcome in (refused, skipped):
            assert f"row {row} of a.csv:path ({table.path[row]!r}: {fault}" in outcome.stderr
    assert {int(line["row"]) for line in lines(skipped)} == set(range(40)) - {2, 5, 7}


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
def test_select_and_fix_name_the_images_of_a_folder(spr):
    table = draw_shapes(20)
    draw_shapes(4, "new")
    tiny_model("resnet")
    words = ("--images", "photos", "--model", "tiny")
    listed = spr("select", *words, "--method", "spr").stdout.split()
    selection = spr_cli.select(images="photos", model="tiny", method="spr")
    assert listed == table.path[selection.indices].tolist() == selection.to_frame().query("selected").index.tolist()
    matches = lines(spr("duplicates", "--images", "new", "--against", "photos", "--model", "tiny", "--within", 0))
    assert {line["id"] for line in matches} >= {"new/disc/disc1.png", "new/triangle/disc0.png"}

    def person(questions):
        return [Path(each["shown"]["path"]).stem.rstrip("0123456789") for each in questions]

    spr_cli.fix(images="photos", model="tiny", ask=person, out="fixed.csv")
    changed = pd.read_csv("fixed.csv").query("label != given_label")
    assert changed[["path", "label"]].values.tolist() == [
        ["photos/disc/triangle1.png", "triangle"],
        ["photos/triangle/disc0.png", "disc"],
    ]


@pytest.mark.torch
@pytest.mark.parametrize("fault", ["pickle", "code", "weights"])
def test_a_model_that_is_unsafe_or_incomplete_is_refused(spr, fault):
    import torch
    from safetensors.torch import save_file

    draw_shapes()
    weights = tiny_model("resnet").state_dict()
    if fault == "pickle":
        os.remove("tiny/model.safetensors")
        torch.save(weights, "tiny/pytorch_model.bin")
    elif fault == "code":
        Path("tiny/own.py").write_text("open('ran', 'w')")
        own = '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}'
        Path("tiny/config.json").write_text(own)
    else:
        save_file(dict(list(weights.items())[1:]), "tiny/model.safetensors")
    outcome = spr("select", "--images", "photos", "--model", "tiny")
    cause = {"pickle": "pickles are never loaded", "code": "custom code", "weights": "lacks some weights"}[fault]
    assert (outcome.status, cause in outcome.stderr, Path("ran").exists()) == (2, True, False), outcome.stderr


@pytest.mark.torch
def test_a_text_model_with_no_onnx_file_runs_on_pytorch():
    import torch
    from model_tools import WORDS, noisy_texts, write_model
    from transformers import BertConfig, BertModel

    os.remove(write_model("words") / "model.onnx")
    model = BertModel(BertConfig(vocab_size=len(WORDS), hidden_size=8, num_hidden_layers=1, num_attention_heads=2))
    model.eval().save_pretrained("words")
    texts, labels, _ = noisy_texts(20)
    tokens = (torch.tensor([list(map(WORDS.index, text.split()))]) for text in texts)
    theirs = torch.cat([model(each).last_hidden_state.mean(1) for each in tokens]).detach().numpy()
    assert embeddings_of(text=texts, labels=labels, model="words") == pytest.approx(theirs, abs=1e-5)
