onset_library(contract PUBLIC onset_base)
