# What `drl tune` searches. Only real values, since those never set off a new compilation.
algo.lr: {low: 1e-4, high: 1e-2, scale: log}
algo.gamma: {low: 0.9, high: 0.999, scale: log_complement}
algo.gae_lambda: {low: 0.8, high: 0.99, scale: log_complement}
algo.clip_eps: {low: 0.1, high: 0.4}
algo.entropy_coef: {low: 1e-5, high: 0.05, scale: log}
