"""Jobs in the store: their records, shards, leases and results."""
