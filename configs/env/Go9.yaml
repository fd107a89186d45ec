# Go on a 9x9 board, for alphago and alphazero. Go5 to Go25 work too.
id: Go9
kwargs:
  komi: 7.5
