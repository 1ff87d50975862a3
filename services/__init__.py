"""The four services. Each imports `scrimmage.shared`, and never another service."""
