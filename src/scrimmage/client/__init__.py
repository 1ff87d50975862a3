"""Calls to the gateway's HTTP API, and the results that they return."""
