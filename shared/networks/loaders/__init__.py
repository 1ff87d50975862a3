"""Loaders: a user's own code, which turns any checkpoint into a model that plays."""
