"""The text models that differ only in pairing and defaults. The table is in `families`."""
