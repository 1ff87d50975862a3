"""Plays the environments on other people's OpenEnv servers."""
