"""Box AP by faster-coco-eval, spared the areas and limits that it does not need. Usage: RESULTS TRUTH"""

import json
import sys

from faster_coco_eval import COCO, COCOeval_faster

truth = COCO(sys.argv[2])
judge = COCOeval_faster(truth, truth.loadRes(sys.argv[1]), "bbox", print_function=lambda *_: None)
judge.params.areaRng, judge.params.areaRngLbl, judge.params.maxDets = [[0, 1e10]], ["all"], [100]
judge.evaluate()
judge.accumulate()
precision = judge.eval["precision"]
levels = {"box_ap": precision, "box_ap_50": precision[0], "box_ap_75": precision[5]}
print(json.dumps({name: float(values[values > -1].mean()) for name, values in levels.items()}))
