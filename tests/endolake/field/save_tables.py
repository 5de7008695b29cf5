"""Saves the six frames of `clip` with NumPy, PyTorch, pandas, openpyxl and Delta, into the working folder."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from deltalake import DeltaTable, write_deltalake

scores = np.array([0.1, 0.2, 0.7, 0.9, 0.7, 0.1], dtype=np.float32)
truth = np.array([0, 0, 0, 1, 1, 0])
frames = np.arange(6)
classes = np.array(["Normal", "Polyp"])
vectors = np.stack([1 - scores, scores], axis=1)
table = pd.DataFrame(
    {"video_id": "clip", "frame_number": frames, "p_lesion": scores, "label": classes[truth]}
)

np.savez("clip.npz", frame_nums=frames, probs=scores[:, None])
np.save("clip.npy", scores.astype(">f4"))
np.save("probs.npy", np.asfortranarray(vectors))
np.save("truth.npy", truth.astype(np.uint8))
np.save("onehot.npy", np.eye(2, dtype=bool)[truth])
np.save("matrix.npy", np.stack([frames, scores], axis=1))
np.save("records.npy", np.rec.fromarrays([["clip"] * 6, frames, scores], names="video,frame,score"))
np.savez_compressed(
    "all.npz",
    video="clip",
    frames=frames,
    logits=np.log(np.stack([1 - scores - 0.01, scores], axis=1)).astype(np.float16),
    labels=truth,
    classes=classes,
    features=np.zeros((6, 8)),
    config={"pickled": True},
)
np.savez("objects.npz", paths=np.array(["a.jpg"] * 6, dtype=object), probs=scores)
np.savez("uneven.npz", labels=truth[:5], probs=scores)
np.savetxt("clip.txt", np.stack([frames, scores], axis=1))
torch.save(torch.tensor(scores), "scores.pt")

table.to_parquet("float32.parquet")
table.drop(columns="frame_number").rename_axis("frame_number").to_parquet("range.parquet")
table.set_index(["video_id", "frame_number"]).to_parquet("index.parquet")
table.set_index(["video_id", "frame_number"]).to_excel("merged.xlsx")
table[["p_lesion", "label"]].set_axis([f"clip_{frame}.jpg" for frame in frames]).to_csv("paths.csv")
keys = table[["video_id", "frame_number"]]
lists = keys.assign(
    probs=list(vectors), labels=[["Polyp"] if flag else [] for flag in truth], features=list(vectors)
)
lists.to_parquet("lists.parquet")
lists.to_csv("lists.csv")
lists.to_excel("lists.xlsx")
lists.to_json("lists.jsonl", orient="records", lines=True)
tensors = {"probs": list(torch.tensor(vectors)), "target": list(torch.tensor(truth))}
keys.assign(**{name: [str(cell) for cell in cells] for name, cells in tensors.items()}).to_csv("tensors.csv")

book = openpyxl.Workbook()
for row in [list(table.columns), *table.astype({"p_lesion": float}).values.tolist()]:
    book.active.append(row)
book.active["D5"] = '=IF(C5>0.5,"Polyp","")'
book.save("formula.xlsx")
book = openpyxl.Workbook()
book.active.append(["video", "start_time", "end_time", "label"])
book.active.append(["clip", pd.Timedelta(seconds=1.5), pd.Timestamp("00:00:02.5").time(), "Polyp"])
book.save("times.xlsx")

spans = {"start_time": pd.to_timedelta([0, 1.5], "s"), "end_time": pd.to_timedelta([1.5, 2.5], "s")}
pd.DataFrame({"video": "clip", **spans, "label": classes}).to_parquet("times.parquet")
table[["p_lesion"]].sort_values("p_lesion").to_parquet("sorted.parquet")

rows = pa.Table.from_pandas(table)
stale = pa.Table.from_pandas(table.assign(video_id="stale"))
pq.write_to_dataset(rows, "spark", partition_cols=["label"])
Path("spark/_temporary/0").mkdir(parents=True)
pq.write_table(stale, "spark/_temporary/0/part-1.parquet")
write_deltalake("delta", stale, partition_by=["label"])
write_deltalake("delta", rows, mode="overwrite")
write_deltalake("delta", stale, mode="append")
DeltaTable("delta").delete("video_id = 'stale'")
write_deltalake("marked", rows)
commit = Path("marked/_delta_log/00000000000000000000.json")
actions = [json.loads(line) for line in commit.read_text().splitlines()]
next(action["add"] for action in actions if "add" in action)["deletionVector"] = {"cardinality": 1}
commit.write_text("\n".join(map(json.dumps, actions)))
