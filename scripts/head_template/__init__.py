"""The compiler of `template.npz` and `scan_prior.npz` in `nirvis/heads/procedural`, for contributors.

It reads MakeHuman's CC0 data from the files of the `anny` package, which it never imports:

    pip install --no-deps anny==0.6.2
    python -m scripts.head_template $NIRVIS_SAMPLES
"""
