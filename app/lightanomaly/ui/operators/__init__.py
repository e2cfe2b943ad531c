"""Sign-in, operator accounts and the shift handover."""
