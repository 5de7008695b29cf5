"""Prints the frames of a JSON file of out-of-fold scores as cleanlab ranks them, in each of its ways."""

import json
import sys
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues

rows = json.loads(Path(sys.argv[1]).read_text())
problems = {
    "classes": ([row["class_index"] for row in rows], [row["probabilities"] for row in rows]),
    "lesion": (
        [int(row["is_lesion"]) for row in rows],
        [[1 - row["p_lesion"], row["p_lesion"]] for row in rows],
    ),
}
rankings = {}
for name, (labels, probabilities) in problems.items():
    for method in ["self_confidence", "normalized_margin", "confidence_weighted_entropy"]:
        ranked = find_label_issues(
            np.array(labels), np.array(probabilities), return_indices_ranked_by=method, n_jobs=1
        )
        rankings[f"{name}, {method}"] = [rows[index]["frame_key"] for index in ranked]
print(json.dumps(rankings))
