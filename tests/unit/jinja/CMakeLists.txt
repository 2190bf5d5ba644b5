onset_unit_test(jinja onset_jinja)
onset_probe(jinja onset_jinja onset_text)
