# Every MinAtar/ game.
id: MinAtar/Breakout-v1
