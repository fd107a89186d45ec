# What `drl tune` searches. Only real values, since those never set off a new compilation.
algo.lr: {low: 5e-5, high: 5e-3, scale: log}
algo.gamma: {low: 0.9, high: 0.999, scale: log_complement}
algo.explore_end: {low: 0.01, high: 0.2, scale: log}
algo.explore_fraction: {low: 0.05, high: 0.5}
