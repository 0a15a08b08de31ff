"""Python values as bytes and back, exactly. Nothing here knows of checkpoints or databases."""
