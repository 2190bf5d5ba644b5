onset_library(bench_load PUBLIC onset_base onset_contract onset_text
                         PRIVATE onset_bench_workload Boost::headers OpenSSL::SSL simdjson::simdjson)
# Asio's coroutine support is unused, and slow to compile. The other settings match those of onset_net.
target_compile_definitions(onset_bench_load PRIVATE BOOST_ASIO_DISABLE_CO_AWAIT BOOST_ASIO_NO_DEPRECATED)
if(ONSET_SANITIZE MATCHES thread)
  target_compile_definitions(onset_bench_load PRIVATE BOOST_ASIO_DISABLE_FENCED_BLOCK)
endif()
