"""The rules of each game, for one episode. A file here that defines `GAME` is a built-in game."""
