"""Runs the built binary and real brokers on loopback, and reads results with clients that share no code with it."""
