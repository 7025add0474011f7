"""What searches and scores token ids: a checkpoint, CTranslate2 or a SavedModel."""
