"""People's labels on outputs: reading them, writing them, and choosing what to label next."""
