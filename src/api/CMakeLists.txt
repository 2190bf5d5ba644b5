onset_library(api PUBLIC onset_contract onset_net onset_text)
