onset_library(hub PUBLIC onset_base PRIVATE PkgConfig::CURL OpenSSL::Crypto)
