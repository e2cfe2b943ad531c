"""Optional operator accounts, and the rules for what each role may do."""
