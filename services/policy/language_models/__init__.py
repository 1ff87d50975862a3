"""Language models as players: prompts, reading replies, and the servers that give them."""
