onset_unit_test(text onset_text)
onset_probe(tokenizer onset_text)
