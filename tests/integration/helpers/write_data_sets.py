"""write_data_sets.py DATA: writes DATA/train and DATA/val, which have class folders, as others publish them.

It runs in .deps/envs/datasets, and writes into the working folder.
"""

import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import webdataset

import datasets

data = Path(sys.argv[1])
names = sorted(path.name for path in (data / "train").iterdir())
features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=names)})
Path("shards").mkdir()
for split, title in (("train", "train"), ("val", "validation")):
    classes = [sorted((data / split / name).rglob("*.JPEG")) for name in names]
    # Published sets are shuffled. Taking the classes in turn keeps each one's own order.
    images = [(path, label) for turn in zip(*classes, strict=True) for label, path in enumerate(turn)]
    with webdataset.ShardWriter(f"shards/demo-{title}-%04d.tar", maxcount=20, verbose=0) as shards:
        for number, (path, label) in enumerate(images):
            shards.write(
                {"__key__": f"{number % 20}", "jpg": path.read_bytes(), "cls": label, "json": {"n": number}}
            )

    rows = {"image": [{"bytes": path.read_bytes(), "path": None} for path, _ in images]}
    table = datasets.Dataset.from_dict(rows | {"label": [label for _, label in images]}, features)
    for part in range(2):
        table.shard(2, part).to_parquet(f"hub/data/{title}-0000{part}-of-00002.parquet", batch_size=10)

unlabelled = datasets.Dataset.from_dict(rows | {"label": [-1] * len(images)}, features)
unlabelled.to_parquet("hub/data/test-00000-of-00001.parquet")
plain = pyarrow.table(
    {"img": [path.read_bytes() for path, _ in images], "class": [names[n] for _, n in images]}
)
pyarrow.parquet.write_table(plain, "plain.parquet", compression="zstd")
numbers = pyarrow.array([float(n) for _, n in images])
pyarrow.parquet.write_table(plain.append_column("label", numbers), "two.parquet")
pyarrow.parquet.write_table(pyarrow.table({"text": ["no images"], "label": [0]}), "text.parquet")
bomb = pyarrow.table({"image": [bytes(200 << 20)], "label": [0]})
pyarrow.parquet.write_table(bomb, "bomb.parquet", compression="zstd", use_dictionary=False)
