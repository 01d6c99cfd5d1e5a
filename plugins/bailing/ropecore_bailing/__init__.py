"""Ling, LLaDA 2 and Ming-ASR. The vision-language models are in bailing_vl."""
