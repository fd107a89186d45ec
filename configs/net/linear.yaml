# No hidden layer. With Discrete observations, that is a table.
hidden: []
