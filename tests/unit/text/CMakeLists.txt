onset_probe(tokenizer onset_text)
