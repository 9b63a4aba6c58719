"""The `Spec`: its declaration, validation and files."""
