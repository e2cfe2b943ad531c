"""The Review page, and the Incidents page that lists live incidents together with scanned events."""
