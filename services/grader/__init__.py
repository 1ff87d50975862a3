"""Commits episodes once, scores and rates them, and decides what is played next."""
