"""Compiles all the stages of a program into one kernel for an NVIDIA GPU."""
