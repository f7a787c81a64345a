"""What `install_guard.py` knows about installers."""
