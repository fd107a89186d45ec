# What `drl tune` searches. Only real values, since those never set off a new compilation.
algo.lr: {low: 1e-4, high: 3e-3, scale: log}
algo.gamma: {low: 0.9, high: 0.999, scale: log_complement}
algo.explore_noise: {low: 0.05, high: 0.5, scale: log}
