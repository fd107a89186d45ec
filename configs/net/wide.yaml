# Two layers of 256.
hidden: [256, 256]
activation: relu
