"""The commands: configuration, tracking and the terminal."""
