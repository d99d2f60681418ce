"""What the model APIs look like over HTTP: their requests, streams, replies and token counts."""
