onset_library(engine PUBLIC onset_exec onset_sched)
