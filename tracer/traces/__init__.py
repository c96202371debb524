"""What tracing a call yields, and how a later call uses it. This is cheap to import."""
