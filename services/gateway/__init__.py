"""Checks requests, posts them, relays streams and serves the web page."""
