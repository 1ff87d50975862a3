"""Networks played with search: PUCT, as in AlphaZero (Silver and others, 2018)."""
