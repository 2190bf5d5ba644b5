onset_library(jinja PUBLIC onset_base PRIVATE PkgConfig::UTF8PROC)
