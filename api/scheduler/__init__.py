"""Tracks each dataset on disk, and enqueues its identities for the workers. Only the API process runs it."""
