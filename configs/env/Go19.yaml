# Go on the full board.
id: Go19
kwargs:
  komi: 7.5
