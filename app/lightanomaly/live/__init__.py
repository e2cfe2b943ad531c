"""The live engine: captures, analyzes and supervises cameras."""
