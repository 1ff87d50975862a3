"""What the services agree on: messages, streams, stored records, spaces, random numbers."""
