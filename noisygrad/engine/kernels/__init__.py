"""The inputs of a compilation: a function, its captured values and its argument types. Also the disk cache."""
