onset_library(net PUBLIC onset_base PRIVATE Boost::headers)
# Asio's coroutine support is unused, and slow to compile.
target_compile_definitions(onset_net PRIVATE BOOST_ASIO_DISABLE_CO_AWAIT BOOST_ASIO_NO_DEPRECATED)
