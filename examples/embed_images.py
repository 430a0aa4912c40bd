"""Make spr's input from a folder with a subfolder of images for each class: Parquet with `path`, `label`, `embedding`.

pip install torch transformers
python examples/embed_images.py photos --out photos.parquet
"""

import argparse
import os
from pathlib import Path

import pyarrow as pa
import torch
from PIL import Image, ImageOps
from pyarrow import parquet
from transformers import AutoImageProcessor, AutoModel

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
BATCH = 32


def load(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        raise SystemExit(f"Cannot read {path} ({error}); mend or remove it.") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds CLASS/IMAGE, such as cat/001.jpg")
    parser.add_argument("--model", default="facebook/dinov2-small", help="default: %(default)s")
    parser.add_argument("--out", type=Path, required=True, help="the Parquet file to write")
    args = parser.parse_args()

    paths = sorted(path for path in args.folder.glob("*/**/*") if path.suffix.lower() in SUFFIXES)
    # Hidden folders, such as .ipynb_checkpoints, hold copies.
    paths = [path for path in paths if not any(part.startswith(".") for part in path.relative_to(args.folder).parts)]
    if not paths:
        parser.error(f"{args.folder} has no images in subfolders; put each class's images in a folder of its name")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    prepare, model = AutoImageProcessor.from_pretrained(args.model), AutoModel.from_pretrained(args.model).to(device)
    batches = []
    with torch.inference_mode():
        for start in range(0, len(paths), BATCH):
            pixels = prepare([load(path) for path in paths[start : start + BATCH]], return_tensors="pt")
            batches.append(model(**pixels.to(device)).pooler_output.flatten(1).cpu())
    vectors = torch.cat(batches).numpy()

    columns = {
        "path": [os.path.relpath(path, args.out.parent) for path in paths],  # from where --show looks first
        "label": [path.relative_to(args.folder).parts[0] for path in paths],
        "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
    }
    parquet.write_table(pa.table(columns), args.out)


if __name__ == "__main__":
    main()
