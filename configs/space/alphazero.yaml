# What `drl tune` searches. Only real values, since those never set off a new compilation.
algo.lr: {low: 3e-4, high: 1e-2, scale: log}
algo.value_scale: {low: 0.02, high: 1, scale: log}
algo.reuse: {low: 1, high: 8, scale: log}
