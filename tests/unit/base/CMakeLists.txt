onset_unit_test(base onset_base)
