"""Pretrained Hugging Face models, audited as they are. They need the transformers package."""
