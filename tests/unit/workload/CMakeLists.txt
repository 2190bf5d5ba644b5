onset_probe(workload onset_bench_workload onset_text CLI11::CLI11)
target_sources(probe_workload PRIVATE ${PROJECT_SOURCE_DIR}/apps/bench/workload_flags.cpp)
target_include_directories(probe_workload PRIVATE ${PROJECT_SOURCE_DIR}/apps/bench)
