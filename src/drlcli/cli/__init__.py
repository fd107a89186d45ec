"""One small file a command. Errors become messages here."""
