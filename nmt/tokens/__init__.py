"""Text to token ids and back: subwords, language tags, placeholders and terms."""
