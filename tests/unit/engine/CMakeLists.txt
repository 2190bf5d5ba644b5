onset_unit_test(engine onset_engine)
