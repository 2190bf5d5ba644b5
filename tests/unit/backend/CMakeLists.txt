onset_unit_test(backend onset_backend)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(test_backend PRIVATE avx512_model.cpp)
  set_source_files_properties(avx512_model.cpp PROPERTIES COMPILE_OPTIONS "-Og;-mavx2;-mfma;-mf16c;-Wno-psabi")
endif()
