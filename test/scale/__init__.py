"""Loads at their usual size and at ten times that. docs/performance.md has the method and the figures."""
