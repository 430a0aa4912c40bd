"""What every folder shares: rows, labels, messages, errors, linear algebra and the runner."""
