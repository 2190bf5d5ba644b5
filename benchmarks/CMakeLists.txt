# Built for this CPU alone, so only `make bench` asks for it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(Threads REQUIRED)
  add_executable(onset_peaks EXCLUDE_FROM_ALL peaks.cpp)
  target_compile_options(onset_peaks PRIVATE -O2 -march=native -mavx2 -mfma)
  target_link_libraries(onset_peaks PRIVATE Threads::Threads)
endif()
