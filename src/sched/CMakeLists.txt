onset_library(sched PUBLIC onset_kv)
