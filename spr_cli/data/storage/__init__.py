"""Bytes and arrays where they lie: in a file, in a temporary copy or in memory."""
