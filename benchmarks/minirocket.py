"""MiniRocket's accuracy and speed on one set, as JSON: `python minirocket.py TRAIN TEST SEED...`.

aeon pins other versions than protoserve, so `series.py` runs this in another environment.
"""

import json
import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

TIMED_ROWS = 2000

train, test = (np.loadtxt(path) for path in sys.argv[1:3])
many = np.resize(test[:, 1:], (TIMED_ROWS, test.shape[1] - 1))
accuracies = []
for seed in map(int, sys.argv[3:]):
    peer = MiniRocketClassifier(random_state=seed, n_jobs=1).fit(train[:, 1:], train[:, 0])
    accuracies.append(peer.score(test[:, 1:], test[:, 0]))
began = time.process_time()
peer.predict(many)
print(json.dumps({"accuracy": accuracies, "rate": TIMED_ROWS / (time.process_time() - began)}))
