"""OpenEnv's protocol and the task routes, on top of sessions."""
