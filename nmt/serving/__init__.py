"""`nmt-main serve`: the text pipeline behind LibreTranslate's HTTP API."""
