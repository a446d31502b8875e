"""From one failing setting to its cause."""
