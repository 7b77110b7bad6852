"""Vision models as equations."""
