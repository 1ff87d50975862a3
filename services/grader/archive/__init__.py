"""Moves finished work from Redis to files, and reads it back for other processes."""
