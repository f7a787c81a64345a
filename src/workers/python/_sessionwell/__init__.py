"""What runs inside the sandbox. Standard library only: it must work in any interpreter."""
