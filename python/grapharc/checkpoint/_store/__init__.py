"""The tables, on either database, and the thread that writes to them. Rows are opaque bytes here."""
