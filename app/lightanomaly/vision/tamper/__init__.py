"""Camera tamper detection: a frozen, covered, blurred, moved or dark view."""
