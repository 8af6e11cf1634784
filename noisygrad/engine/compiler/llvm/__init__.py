"""Emitters of LLVM vector instructions."""
