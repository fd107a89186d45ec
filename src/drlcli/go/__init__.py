"""Go: rules, records, search, AlphaGo and AlphaZero, and the GTP protocol."""
