"""The incident dialog, its clip player, and the audit log page."""
