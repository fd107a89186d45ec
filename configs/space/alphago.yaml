# What `drl tune` searches. Only real values, since those never set off a new compilation.
algo.lr: {low: 5e-4, high: 1e-2, scale: log}
algo.reinforce_beta: {low: 3e-5, high: 2e-3, scale: log}
algo.owner_coef: {low: 0.1, high: 4, scale: log}
