"""General-purpose helpers that import no other package of the application."""
