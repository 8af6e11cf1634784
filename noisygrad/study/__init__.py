"""What to run, and its raw output."""
