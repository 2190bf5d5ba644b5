onset_library(bench_workload PUBLIC onset_base PRIVATE onset_text simdjson::simdjson)
