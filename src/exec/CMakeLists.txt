onset_library(exec PUBLIC onset_model)
