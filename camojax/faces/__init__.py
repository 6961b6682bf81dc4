"""From photos to aligned faces, skin masks, pairs and splits."""
