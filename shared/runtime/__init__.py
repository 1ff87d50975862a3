"""What every process runs on: Redis, calls, heartbeats, tasks, logs, meters and settings."""
