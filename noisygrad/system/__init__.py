"""Access to the operating system: files, resource limits, signals and the terminal."""
