"""The Landlock sandbox, as seen from outside it. Standard library only."""
