"""Runs programs over seeds."""
