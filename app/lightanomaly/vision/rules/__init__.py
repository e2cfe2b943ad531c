"""The rule-based event kinds: running, loitering, intrusion and unusual motion."""
