onset_probe(logits onset_model)
