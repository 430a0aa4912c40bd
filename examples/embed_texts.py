"""Make spr's input from a CSV of texts: the same table as Parquet, with an `embedding` column.

pip install sentence-transformers
python examples/embed_texts.py tickets.csv --text text --out tickets.parquet
"""

import argparse

import pyarrow as pa
from pyarrow import csv, parquet
from sentence_transformers import SentenceTransformer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", help="a CSV file in UTF-8, with a header")
    parser.add_argument("--text", default="text", help="the column to embed (default: %(default)s)")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="default: %(default)s")
    parser.add_argument("--out", required=True, help="the Parquet file to write")
    args = parser.parse_args()

    multiline = csv.ParseOptions(newlines_in_values=True)
    with csv.open_csv(args.table, parse_options=multiline) as start:
        columns = start.schema.names
    if args.text not in columns:
        parser.error(f"{args.table} has no column {args.text!r}; give --text one of {', '.join(columns)}")
    # Every column stays text, so that an identifier such as 007 keeps its zeros.
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string()))
    table = csv.read_csv(args.table, parse_options=multiline, convert_options=as_text)

    vectors = SentenceTransformer(args.model).encode(table[args.text].to_pylist(), show_progress_bar=True)
    embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    parquet.write_table(table.append_column("embedding", embedding), args.out)


if __name__ == "__main__":
    main()
