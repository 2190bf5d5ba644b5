onset_unit_test(net onset_net)
