onset_unit_test(sched onset_sched)
