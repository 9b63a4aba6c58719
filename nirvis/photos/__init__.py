"""Real photos: reading, face detection and alignment."""
