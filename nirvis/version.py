"""The version of nirvis, and the revision of its rendered output."""

VERSION = "0.9.0"

# Increment this with any change to the pixels of a spec. A dataset can be resumed only by the revision that created it.
RENDER_REVISION = 8
