"""The base class of all parts."""
