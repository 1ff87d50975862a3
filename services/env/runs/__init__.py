"""Playing the shards of a job."""
