"""What every model behind an HTTP API shares, whichever protocol it speaks."""
