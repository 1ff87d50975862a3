"""What services agree on about live sessions."""
