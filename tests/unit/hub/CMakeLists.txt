onset_probe(hub onset_hub)
