"""Leagues in the store."""
