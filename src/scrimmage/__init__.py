"""Scrimmage plays, grades and rates reinforcement-learning episodes."""
