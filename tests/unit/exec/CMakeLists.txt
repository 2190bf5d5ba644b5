onset_unit_test(exec onset_exec)
