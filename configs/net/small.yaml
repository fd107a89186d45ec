# Two layers of 64.
hidden: [64, 64]
activation: tanh
