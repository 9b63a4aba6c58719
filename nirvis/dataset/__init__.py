"""Datasets on disk: their manifest, identities, origins, previews and shards."""
