"""Plays and judges in the caller's process, without the services."""
