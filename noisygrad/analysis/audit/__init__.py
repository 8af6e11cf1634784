"""Tests the stated properties of a problem and an oracle by sampling."""
