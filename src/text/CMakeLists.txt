onset_library(text PUBLIC onset_base onset_contract PRIVATE simdjson::simdjson PkgConfig::PCRE2 PkgConfig::UTF8PROC)
if(TARGET onset_jinja)
  target_link_libraries(onset_text PRIVATE onset_jinja)
endif()
