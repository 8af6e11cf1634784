"""Computes a study, in tasks that can be summarised, sent to workers and kept on disk."""
