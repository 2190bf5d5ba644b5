foreach(folder workload results load report)
  add_subdirectory(${folder})
endforeach()
